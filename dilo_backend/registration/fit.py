"""Fit codes and a similarity transform to points, by Gauss-Newton steps on several starts at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dilo_backend.geometry.rotations import best_rotation, rotate, vector_to_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.model.jacobian import code_jacobians
from dilo_backend.model.linear import linear
from dilo_backend.model.prior import PriorWeights, code_prior

# Holds back directions that the points barely constrain.
DAMPING = 2e-6
# The paper's generator is far from linear, and full steps would overshoot.
PAPER_DAMPING = 1e-4
# Known correspondences leave one question: whether a bent back is pose or build. It is far more often pose.
ORDERED_PRIOR = PriorWeights(pose=1.5e-8, shape=1.5e-6)


@dataclass(frozen=True)
class Fits:
    """A batch of decoded templates, each placed as `scale * rotation @ vertex + shift`."""

    deformation: Tensor
    shape: Tensor
    rotation: Tensor
    scale: Tensor
    shift: Tensor

    def __getitem__(self, index: Tensor | slice | int) -> "Fits":
        return Fits(*(values[index] for values in vars(self).values()))

    @staticmethod
    def joined(batches: list["Fits"]) -> "Fits":
        return Fits(*map(torch.cat, zip(*(vars(batch).values() for batch in batches), strict=True)))

    @property
    def codes(self) -> Tensor:
        return torch.cat([self.deformation, self.shape], 1)

    def placed(self, points: Tensor) -> Tensor:
        """Points (B, V, 3) from the model's space to the mesh's."""
        return self.scale[:, None, None] * points @ self.rotation.mT + self.shift[:, None]

    def unplaced(self, points: Tensor) -> Tensor:
        return (points - self.shift[:, None]) @ self.rotation / self.scale[:, None, None]

    def vertices(self, model: Model) -> Tensor:
        return self.placed(model.generator(self.deformation, self.shape))


@dataclass(frozen=True)
class DataTerm:
    """A cost on the first P template vertices: half of x' stiffness x, less force' x. (B, P, 3, 3), (B, P, 3)."""

    stiffness: Tensor
    force: Tensor


def point_term(points: Tensor) -> DataTerm:
    """Return the mean squared distance of each template vertex from its own point (B, P, 3), as a data term."""
    count = points.shape[1]
    return DataTerm(torch.eye(3).to(points).expand(*points.shape, 3) / count, points / count)


def propose(model: Model, points: Tensor, rotation: Tensor) -> Fits:
    """The encoders' codes for points (B, P, 3) that `rotation` (B, 3, 3) would stand upright, placed on them."""
    return place(model, *model.encode(points @ rotation), points, rotation)


def place(model: Model, deformation: Tensor, shape: Tensor, points: Tensor, rotation: Tensor) -> Fits:
    """Turn decoded templates by `rotation`, and give them the bounding boxes' centres and diagonals."""
    upright = points @ rotation
    decoded = model.generator(deformation, shape, slice(model.size.encoder_points))
    (low, high), (own_low, own_high) = upright.aminmax(dim=1), decoded.aminmax(dim=1)
    scale = (high - low).norm(dim=1) / (own_high - own_low).norm(dim=1)
    shift = ((low + high) - scale[:, None] * (own_low + own_high))[:, None] / 2 @ rotation.mT
    return Fits(deformation, shape, rotation, scale, shift[:, 0])


def fit_ordered(model: Model, points: Tensor, steps: int = 6) -> Fits:
    """Fit meshes (B, V, 3) of unit area that are already in template order."""
    rotation = best_rotation(model.tensor(model.template.vertices), points, model.tensor(model.template.core))
    fits = propose(model, points, rotation)
    for _ in range(steps):
        fits = improve(model, fits, point_term(points), prior=ORDERED_PRIOR)
    return fits


def prior_cost(model: Model, fits: Fits, prior: PriorWeights) -> Tensor:
    """Each fit's squared Mahalanobis distance (B,) from the usual codes, weighted by `prior`."""
    mean, precision = code_prior(model, fits.deformation, prior)
    offset = fits.codes - mean
    return torch.einsum("bi,bij,bj->b", offset, precision, offset)


def improve(model: Model, fits: Fits, term: DataTerm, prior: PriorWeights) -> Fits:
    """Return the fits after one Gauss-Newton step on a data term plus `prior_cost`."""
    mean, precision = code_prior(model, fits.deformation, prior)
    count, code_size = term.force.shape[1], mean.shape[1]
    codes, steps = fits.codes, []
    for index, (vertices, by_code) in enumerate(code_jacobians(model, codes, count)):
        hessian, descent = _normal_equations(vertices, by_code, fits[index], term.stiffness[index], term.force[index])
        hessian[:code_size, :code_size] += precision[index]
        hessian.diagonal().add_(PAPER_DAMPING if model.size.paper_networks else DAMPING)
        descent[:code_size] -= precision[index] @ (codes[index] - mean[index])
        steps.append(torch.linalg.solve(hessian, descent))
    deformation, shape, turn, growth, shift = torch.stack(steps).split(
        [model.size.deformation_size, model.size.shape_size, 3, 1, 3], 1
    )
    return Fits(
        fits.deformation + deformation,
        fits.shape + shape,
        vector_to_rotation(turn) @ fits.rotation,
        fits.scale * growth[:, 0].exp(),
        fits.shift + shift,
    )


def _normal_equations(
    vertices: Tensor, by_code: Tensor, fit: Fits, stiffness: Tensor, force: Tensor
) -> tuple[Tensor, Tensor]:
    """One term's Hessian and direction of descent, by the codes and then a turn, a growth and a shift.

    The term is taken into the model's space, which is less work than taking the derivatives out of it.
    """
    outwards = (fit.scale * fit.rotation).contiguous()
    force = (force - rotate(stiffness, vertices @ outwards.T + fit.shift)) @ outwards
    # `outwards.T @ stiffness @ outwards`, with the vertices last in memory, as they are in the derivatives.
    stiffness = (torch.kron(outwards, outwards).T @ stiffness.flatten(1).T).T.unflatten(1, (3, 3))
    by_turn = torch.linalg.cross(fit.rotation[:, None], vertices[None])
    by_placing = torch.cat([by_turn, vertices[None], (fit.rotation / fit.scale)[:, None].expand_as(by_turn)])
    jacobian = torch.cat([by_code.mT, by_placing.mT.contiguous()])
    weighted = rotate(stiffness, jacobian.mT).mT
    return linear(jacobian.flatten(1), weighted.flatten(1)), jacobian.flatten(1) @ force.T.flatten()
