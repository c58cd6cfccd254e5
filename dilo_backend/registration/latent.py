"""Optimise the codes of many meshes at once, at a few milliseconds each.

A transfer fits two meshes, and can afford each its own Jacobian. Here one Hessian, averaged over the training
poses, serves all: in its whitened coordinates, plain gradient steps converge in a few dozen.
"""

import torch
from scipy.linalg import eigh
from torch import Tensor

from dilo_backend.geometry.procrustes import similarity
from dilo_backend.model.dilo import Model
from dilo_backend.model.jacobian import code_jacobians
from dilo_backend.model.losses import position_loss
from dilo_backend.model.prior import PriorWeights, overall_prior

STEPS, POINTS, SURVEYED_POSES = 24, 512, 8
# Relative to a mesh's misfit. What the model cannot shape acts as noise, and must not be taken for a deformation.
# With a looser hold on the shape, it takes up traces of the pose.
CAUTION = PriorWeights(pose=1e-3, shape=5e-3)
# No fit is trusted beyond this mean squared distance, a millimetre on a person.
LEAST_MISFIT = 5e-7
# A step of one is Newton's, where the average Hessian holds.
FIRST_STEP, LONGEST_STEP = 0.5, 8.0


class Refiner:
    """Latent optimisation by preconditioned gradient descent."""

    @torch.no_grad()
    def __init__(self, model: Model) -> None:
        self.model = model
        self.mean, self.precision = overall_prior(model, CAUTION)
        hessian = torch.stack([self._hessian(code) for code in model.example_deformations[:SURVEYED_POSES]]).mean(0)
        # Along these axes the prior's curvature is one and the misfit's is `curvature`, whatever their weights.
        curvature, axes = eigh(hessian.double().cpu().numpy(), self.precision.double().cpu().numpy())
        self.curvature, self.axes = model.tensor(curvature.clip(0)), model.tensor(axes)

    def __call__(self, codes: Tensor, points: Tensor) -> Tensor:
        """Return codes (B, C), deformation then shape, that fit meshes (B, V, 3) no worse than the given ones.

        The step lengths are those of Barzilai and Borwein.
        """
        points = points[:, :POINTS]
        cost, slope, misfit = self._cost(codes, points)
        best, lowest, length = codes, cost, torch.full_like(cost, FIRST_STEP)
        for _ in range(STEPS):
            stiffness = self.curvature + misfit[:, None]
            step = -length[:, None] * slope / stiffness
            codes, before = codes + step @ self.axes.T, slope
            cost, slope, misfit = self._cost(codes, points)
            change = slope - before
            length = (step * change).sum(1).abs() / ((change.square() / stiffness).sum(1) + 1e-30)
            length = length.clamp_max(LONGEST_STEP)
            best, lowest = torch.where((cost < lowest)[:, None], codes, best), cost.fmin(lowest)
        return best

    @torch.enable_grad()
    def _cost(self, codes: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each mesh's log misfit plus prior_cost (B,), half its gradient along the axes times the misfit, and that."""
        codes, size = codes.detach().requires_grad_(), self.model.size
        output = self.model.generator(*codes.split([size.deformation_size, size.shape_size], 1), slice(POINTS))
        # The best placement needs no gradient: at its optimum, the cost does not change with it.
        rotation, scale, shift = similarity(output.detach(), points)
        misfit = position_loss(output, (points - shift[:, None]) @ rotation / scale[:, None, None]) + LEAST_MISFIT
        offset = codes - self.mean
        cost = misfit.log() + (offset @ self.precision * offset).sum(1)
        gradient = torch.autograd.grad(cost, codes, misfit / 2)[0]
        return cost.detach(), gradient @ self.axes, misfit.detach()

    def _hessian(self, deformation: Tensor) -> Tensor:
        """Return the Gauss-Newton Hessian (C, C) at a pose, with rotation, translation and scale projected out."""
        vertices, by_code = next(
            code_jacobians(self.model, torch.cat([deformation, self.model.shape_mean])[None], POINTS)
        )
        axes = torch.eye(3).to(vertices)[:, None].expand(3, *vertices.shape)
        placing = torch.cat([axes, torch.linalg.cross(axes, vertices[None]), vertices[None]]).flatten(1)
        basis, jacobian = torch.linalg.qr(placing.T).Q, by_code.flatten(1)
        jacobian = jacobian - jacobian @ basis @ basis.T
        return jacobian @ jacobian.T / len(vertices)
