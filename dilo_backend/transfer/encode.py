"""Step 3: read each source frame as a rigid motion and a deformation code."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.surface import corner_matrix
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.fit import code_jacobian
from dilo_backend.transfer.frames import Frames, follow
from dilo_backend.transfer.match import nearest, oriented_samples, oriented_vertices
from dilo_backend.transfer.register import Registration

REFINE_STEPS = 10
# The curvature is averaged over this many example poses, so that one matrix serves every frame.
CURVATURE_POSES = 6
# Shortens steps along what barely moves the vertices, as a share of the mean curvature.
REFINE_DAMPING = 0.02
STEP_LENGTH = 0.7


@dataclass(frozen=True)
class Encoded:
    """Source frames in the model's space: `frames` has the rigid motion (`turn`, then `travel`) taken out."""

    codes: Tensor
    frames: Frames
    turn: Tensor
    travel: Tensor


class FrameEncoder:
    def __init__(self, model: Model, source: Registration) -> None:
        self.model, self.source = model, source
        self.patches = model.tensor(model.template.patches)
        self.node_count = model.template.node_count
        core = model.tensor(model.template.core)[: self.node_count]
        self.core = core / core.sum()
        self.reader = _reader(model, source)
        self.anchors = self._read(source.surface.mesh.vertices[None])[0]
        self.nodes = model.generator(source.fit.deformation, source.fit.shape)[0, : self.node_count]
        self.inverse_curvature = self._inverse_curvature()

    def __call__(self, vertices: np.ndarray) -> Encoded:
        """Encode frames (T, V, 3). Each depends on no other, so clips may be cut anywhere."""
        frames, turn, travel = self.split(vertices)
        return Encoded(self._codes(frames.positions), frames, turn, travel)

    def split(self, vertices: np.ndarray) -> tuple[Frames, Tensor, Tensor]:
        """The local frames without the core's motion, the core's rotation (T, 3, 3) and its place (T, 3)."""
        moved = follow(self.anchors, self._read(vertices), self.nodes, self.patches)
        reference = self.model.tensor(self.model.template.vertices[: self.node_count])
        turn = best_rotation(reference, moved.positions, self.core)
        travel = self.core @ moved.positions
        return Frames((moved.positions - travel[:, None]) @ turn, turn.mT[:, None] @ moved.rotations), turn, travel

    def _read(self, vertices: np.ndarray) -> Tensor:
        """Frames (T, V, 3) in template order and in the model's space."""
        points = np.stack([self.reader @ frame for frame in vertices])
        return self.source.fit.unplaced(self.model.tensor(self.source.surface.normalised(points)))

    def _codes(self, positions: Tensor) -> Tensor:
        """The encoder's proposal, refined by smooth steps of a fixed number, which cannot add jitter."""
        codes = self.model.deformation_encoder(positions[:, : self.model.size.encoder_points])
        for _ in range(REFINE_STEPS):
            with torch.enable_grad():
                decoded = self.model.generator(codes.requires_grad_(), self.source.fit.shape, slice(self.node_count))
                (slope,) = torch.autograd.grad(decoded, codes, decoded - positions)
            codes = codes.detach() - STEP_LENGTH * slope @ self.inverse_curvature
        return codes

    def _inverse_curvature(self) -> Tensor:
        size = self.model.size.deformation_size
        jacobians = torch.stack(
            [
                code_jacobian(self.model, pose, self.source.fit.shape[0], self.node_count)[1][:size].flatten(1)
                for pose in self.model.example_deformations[:CURVATURE_POSES]
            ]
        )
        curvature = (jacobians @ jacobians.mT).mean(0)
        curvature.diagonal().add_(REFINE_DAMPING * curvature.diagonal().mean())
        return curvature.inverse()


def _reader(model: Model, source: Registration) -> sparse.csr_array:
    """The matrix that picks, from a frame's vertices, the spot under each template vertex."""
    surface = source.surface
    count = len(surface.mesh.vertices)
    if source.ordered:
        return sparse.eye_array(count, format="csr", dtype=np.float32)[model.template.indices]
    spots = nearest(oriented_vertices(source.points, model.template), oriented_samples(surface))
    return corner_matrix(surface.mesh.faces[surface.triangles[spots]], surface.barycentric[spots], count)
