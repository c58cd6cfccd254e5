"""Step 3, second half: find each source frame's deformation code."""

import torch
from torch import Tensor

from blender_addon.shared.schedule import CHUNK_FRAMES
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.frames import Body, Frames

REFINE_STEPS = 2
# Example poses that show how the patches turn with the code: a few for each of its numbers.
CALIBRATION_POSES = 256
# Shortens steps along what barely turns any patch, as a share of the mean effect.
REFINE_DAMPING = 0.02


class PoseEncoder:
    def __init__(self, model: Model, source: Body) -> None:
        self.model, self.source = model, source
        self.correction = self._calibrate()

    def __call__(self, frames: Frames, steps: int = REFINE_STEPS) -> Tensor:
        """The encoder's proposal, refined by a fixed number of linear steps, which cannot diverge or flip."""
        codes = self.model.deformation_encoder(frames.positions[:, : self.model.size.encoder_points])
        for _ in range(steps):
            codes = codes + (frames.rotations - self.posed(self.source, codes).rotations).flatten(1) @ self.correction
        return codes

    def posed(self, body: Body, codes: Tensor) -> Frames:
        """The generator's frames for deformation codes (T, Z) and a body's own shape code."""
        return body.moved_to(self.model.generator(codes, body.registration.fit.shape))

    def _calibrate(self) -> Tensor:
        """The matrix that turns a miss in the patches' rotations, which are near linear in a code, into a step."""
        codes = self.model.example_deformations[:CALIBRATION_POSES]
        turns = torch.cat([self.posed(self.source, batch).rotations.flatten(1) for batch in codes.split(CHUNK_FRAMES)])
        effect = _ridge_inverse(codes - codes.mean(0)) @ (turns - turns.mean(0))
        return _ridge_inverse(effect.T).T


def _ridge_inverse(matrix: Tensor) -> Tensor:
    gram = matrix.T @ matrix
    gram.diagonal().add_(REFINE_DAMPING * gram.diagonal().mean() + 1e-12)
    return torch.linalg.solve(gram, matrix.T)
