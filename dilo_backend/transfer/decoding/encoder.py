"""Find the deformation code of each of a source's frames."""

from collections.abc import Callable

import torch
from torch import Tensor

from blender_addon.shared.schedule import CHUNK_FRAMES
from dilo_backend.model.dilo import Model

REFINE_STEPS = 2
# Example poses that show how the parts turn with the code: a few for each of its numbers.
CALIBRATION_POSES = 256
# Shortens steps along what barely turns any part, as a share of the mean effect.
REFINE_DAMPING = 0.02


class PoseEncoder:
    """The deformation encoder, followed by latent optimisation on the parts' rotations.

    `decode` gives those rotations (T, N, 3, 3) for codes (T, Z). They are near linear in a code, so a fixed number of
    steps with one Jacobian is enough, and cannot diverge or flip.
    """

    def __init__(self, model: Model, decode: Callable[[Tensor], Tensor]) -> None:
        self.model, self.decode = model, decode
        codes = model.example_deformations[:CALIBRATION_POSES]
        turns = torch.cat([decode(batch).flatten(1) for batch in codes.split(CHUNK_FRAMES)])
        self._jacobian = _ridge_inverse(codes - codes.mean(0)) @ (turns - turns.mean(0))
        self.correction = self.correction_for(turns.new_ones(turns.shape[1] // 9))

    def correction_for(self, trust: Tensor) -> Tensor:
        """Return the matrix that turns a miss in the rotations into a step, where each part counts by its `trust`."""
        weights = trust.repeat_interleave(9)[:, None]
        return weights * _ridge_inverse(weights * self._jacobian.T).T

    def __call__(
        self, points: Tensor, rotations: Tensor, steps: int = REFINE_STEPS, correction: Tensor | None = None
    ) -> Tensor:
        """Return the codes (T, Z) of the template's first points (T, P, 3), whose parts have these rotations."""
        codes = self.model.deformation_encoder(points[:, : self.model.size.encoder_points])
        for _ in range(steps):
            codes = codes + (rotations - self.decode(codes)).flatten(1) @ (
                self.correction if correction is None else correction
            )
        return codes


def _ridge_inverse(matrix: Tensor) -> Tensor:
    gram = matrix.T @ matrix
    gram.diagonal().add_(REFINE_DAMPING * gram.diagonal().mean() + 1e-12)
    return torch.linalg.solve(gram, matrix.T)
