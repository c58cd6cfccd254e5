"""Skin weights, and linear blend skinning."""

from dataclasses import dataclass
from itertools import product

import numpy as np

# Blender sets one weight on many vertices in a call, so weights are rounded to these many levels.
LEVELS = 1024
# More vertices than this tell no more of how far a bone's skin reaches, and a fainter weight hardly moves one.
MAX_SAMPLES, FAINT = 50_000, 0.05


@dataclass(frozen=True, eq=False)
class Skin:
    """Each vertex's `weights` (V, N) on its `bones` (V, N)."""

    bones: np.ndarray
    weights: np.ndarray

    def __getitem__(self, vertices: slice) -> "Skin":
        return Skin(self.bones[vertices], self.weights[vertices])

    def rounded(self) -> "Skin":
        """Return weights that are multiples of 1 / LEVELS, and whose sum is exactly one."""
        sums = np.cumsum(self.weights, 1)
        return Skin(self.bones, np.diff(np.round(sums * (LEVELS / sums[:, -1:])), axis=1, prepend=0) / LEVELS)

    def moved(self, points: np.ndarray, motions: np.ndarray) -> np.ndarray:
        """Return points (V, 3) under the blend of their bones' `motions` (K, 4, 4)."""
        moved, affine = np.zeros(points.shape, np.float32), motions[:, :3].astype(np.float32)
        extended = np.column_stack([points, np.ones(len(points))]).astype(np.float32)
        for bones, weights in zip(self.bones.T, self.weights.T, strict=True):
            moved += weights[:, None] * np.einsum("vij,vj->vi", affine.take(bones, 0), extended)
        return moved

    def totals(self, count: int, shares: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the sum (K,) of each bone's weights, with each vertex counted by its share (V,)."""
        return np.bincount(self.bones.ravel(), (self.weights.T * shares).T.ravel(), count)

    def points_of(self, points: np.ndarray, count: int) -> list[np.ndarray]:
        """Return, for each of `count` bones, a sample (P, 3) of the points (V, 3) that it moves."""
        sample = slice(None, None, len(points) // MAX_SAMPLES + 1)
        bones = np.where(self.weights[sample] > FAINT, self.bones[sample], -1)
        return [points[sample][np.nonzero(bones == bone)[0]] for bone in range(count)]


def box_corners(points: np.ndarray) -> np.ndarray:
    """Return the corners (8, 3) of the box around points (P, 3), or zeros if there are none."""
    return np.array(list(product(*np.stack([points.min(0), points.max(0)], 1)))) if len(points) else np.zeros((8, 3))
