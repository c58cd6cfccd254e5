"""Step 3: read each source frame as a rigid motion and a deformation code."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.surface import corner_matrix
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.frames import Body, Frames
from dilo_backend.transfer.match import nearest, oriented_samples, oriented_vertices
from dilo_backend.transfer.register import Registration

REFINE_STEPS = 2
# Example poses that show how the patches turn with the code: a few for each of its numbers.
CALIBRATION_POSES = 256
# Shortens steps along what barely turns any patch, as a share of the mean effect.
REFINE_DAMPING = 0.02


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
        self.body = Body(model, source.fit)
        self.reader = _reader(model, source)
        self.anchors = self._read(source.surface.mesh.vertices[None])[0]
        self.correction = self._calibrate()

    def __call__(self, vertices: np.ndarray) -> Encoded:
        """Encode frames (T, V, 3). Each depends on no other, so clips may be cut anywhere."""
        frames, turn, travel = self.split(vertices)
        return Encoded(self._codes(frames), frames, turn, travel)

    def split(self, vertices: np.ndarray) -> tuple[Frames, Tensor, Tensor]:
        """The local frames without the core's motion, the core's rotation (T, 3, 3) and its place (T, 3)."""
        moved = self.body.follow(self.anchors, self._read(vertices))
        turn = best_rotation(self.body.nodes, moved.positions, self.body.core)
        travel = self.body.core @ moved.positions
        return Frames((moved.positions - travel[:, None]) @ turn, turn.mT[:, None] @ moved.rotations), turn, travel

    def _read(self, vertices: np.ndarray) -> Tensor:
        """Frames (T, V, 3) in template order and in the model's space."""
        points = np.stack([self.reader @ frame for frame in vertices])
        return self.source.fit.unplaced(self.model.tensor(self.source.surface.normalised(points)))

    def _codes(self, frames: Frames) -> Tensor:
        """The encoder's proposal, refined by a fixed number of linear steps, which cannot diverge or flip."""
        codes = self.model.deformation_encoder(frames.positions[:, : self.model.size.encoder_points])
        for _ in range(REFINE_STEPS):
            codes = codes + (frames.rotations - self.body.posed(codes).rotations).flatten(1) @ self.correction
        return codes

    def _calibrate(self) -> Tensor:
        """The matrix that turns a miss in the patches' rotations, which are near linear in a code, into a step."""
        codes = self.model.example_deformations[:CALIBRATION_POSES]
        turns = self.body.posed(codes).rotations.flatten(1)
        effect = _ridge_inverse(codes - codes.mean(0)) @ (turns - turns.mean(0))
        return _ridge_inverse(effect.T).T


def _ridge_inverse(matrix: Tensor) -> Tensor:
    gram = matrix.T @ matrix
    gram.diagonal().add_(REFINE_DAMPING * gram.diagonal().mean() + 1e-12)
    return torch.linalg.solve(gram, matrix.T)


def _reader(model: Model, source: Registration) -> sparse.csr_array:
    """The matrix that picks, from a frame's vertices, the spot under each template vertex."""
    surface = source.surface
    count = len(surface.mesh.vertices)
    if source.ordered:
        return sparse.eye_array(count, format="csr", dtype=np.float32)[model.template.indices]
    spots = nearest(oriented_vertices(source.points, model.template), oriented_samples(surface))
    return corner_matrix(surface.mesh.faces[surface.triangles[spots]], surface.barycentric[spots], count)
