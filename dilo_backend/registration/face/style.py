"""A stylised face differs from the average one by a smooth warp of space. With that undone, it is a plain face."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RBFInterpolator

# A single spline would fold between an eye that is five times too high and the cheek. Several small ones do not.
STEPS = 6
# The splines are multiquadrics that bend within this many millimetres, and pass this loosely through their knots.
BEND, SMOOTHING = 4.0, 0.05
INVERSE_ITERATIONS = 6
# Expressions are scaled by how much the warp stretches a neighbourhood of this radius.
NEIGHBOURHOOD = 12.0


@dataclass(frozen=True)
class Style:
    """The `steps` that move points of a stylised face to their places on a plain one. A lifelike face has none."""

    steps: tuple[RBFInterpolator, ...] = ()

    def through(self, knots: np.ndarray, goals: np.ndarray) -> "Style":
        """Return this style with further steps, which take `knots` (K, 3) from where it leaves them to `goals`."""
        steps = []
        for left in range(STEPS, 0, -1):
            steps.append(
                RBFInterpolator(knots, (goals - knots) / left, None, SMOOTHING, "multiquadric", 1 / BEND, degree=0)
            )
            knots = knots + steps[-1](knots)
        return Style((*self.steps, *steps))

    def plain(self, points: np.ndarray) -> np.ndarray:
        """Return where points (P, 3) of the stylised face lie on the plain one."""
        for step in self.steps:
            points = points + step(points).astype(points.dtype)
        return points

    def styled(self, points: np.ndarray) -> np.ndarray:
        """Return the inverse of `plain`, by fixed-point iteration on each step."""
        for step in reversed(self.steps):
            after = points
            for _ in range(INVERSE_ITERATIONS):
                points = after - step(points).astype(after.dtype)
        return points

    def stretch(self, points: np.ndarray) -> np.ndarray:
        """Return the matrices (P, 3, 3) by which a plain face's moves, as rows, become those at the styled `points`."""
        arms = NEIGHBOURHOOD * np.stack([np.eye(3), -np.eye(3)])
        ends = self.plain((points[:, None, None] + arms).reshape(-1, 3)).reshape(-1, 2, 3, 3)
        return np.linalg.pinv((ends[:, 0] - ends[:, 1]) / (2 * NEIGHBOURHOOD)).astype(np.float32)
