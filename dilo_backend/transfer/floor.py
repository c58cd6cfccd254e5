"""Keep the target's lowest point as high above its floor as the source's is above its own."""

import numpy as np
import torch

from dilo_backend.geometry.bones.skinning import SparseSkinning
from dilo_backend.geometry.extremes import extremes
from dilo_backend.transfer.result import Binding

# About this many of the target's vertices are watched: the lowest at rest, and each part's furthest in many directions.
WATCHED, MIN_DIRECTIONS = 6000, 14
SURVEYED = 60_000
# As a share of the height: how far a knee or a hand may press into the floor before planted feet are lifted for it.
# A foot, which is what lies below the second at rest, may not.
GIVE, FOOT_HEIGHT = 0.005, 0.1


class Floor:
    """`ups` are the source's and the target's unit vectors, and `counted` marks the vertices of each that may touch.

    The source's floor is the lowest that it gets in the frames `home` (S, V, 3). Its heights count `scale` times.
    """

    def __init__(
        self,
        home: np.ndarray,
        binding: Binding,
        ups: tuple[np.ndarray, np.ndarray],
        counted: tuple[np.ndarray, np.ndarray],
        scale: float,
    ) -> None:
        (self.source_up, self.up), self.scale, self._ignored = ups, scale, np.flatnonzero(~counted[0])
        self.source_level = self.source_heights(home).min()
        heights = binding.rest @ self.up
        self.level, height = heights[counted[1]].min(), np.ptp(heights[counted[1]])
        self._watched = watched = _extremes(binding, np.flatnonzero(counted[1]), self.up)
        self._gives = GIVE * height * (heights[watched, None] > self.level + FOOT_HEIGHT * height)
        self._skinning = SparseSkinning(
            binding.rest[watched], binding.joints, binding.parts[watched], binding.weights[watched]
        )

    def source_heights(self, frames: np.ndarray) -> np.ndarray:
        """Return the height (T,) of the lowest point of each of the source's frames (T, V, 3)."""
        heights = frames @ self.source_up
        heights[:, self._ignored] = np.inf
        return heights.min(1)

    def lift(
        self,
        frames: np.ndarray,
        rotations: np.ndarray,
        positions: np.ndarray,
        root: np.ndarray | None = None,
        standing: np.ndarray | float = 0,
    ) -> np.ndarray:
        """Return the shifts (T, 3) that bring the target, in a motion of its parts, to the heights of the frames.

        As far as it is `standing` (T,) on planted feet, from 0 to 1, it is not lowered.
        """
        table = self._skinning.table(rotations, positions, root)
        heights = self._skinning((torch.from_numpy(self.up) @ table)[:, None])[:, 0].numpy()
        lowest = (heights + self._gives * standing).min(0)
        wanted = self.level + self.scale * (self.source_heights(frames) - self.source_level)
        rises = wanted - lowest
        return np.maximum(rises, (1 - standing) * rises)[:, None] * self.up


def _extremes(binding: Binding, counted: np.ndarray, up: np.ndarray) -> np.ndarray:
    if len(counted) <= WATCHED // 2:
        return counted
    lowest = counted[(binding.rest @ up)[counted].argpartition(WATCHED // 6)[: WATCHED // 6]]
    counted = counted[:: len(counted) // SURVEYED + 1]
    owners = binding.parts[counted, 0]
    directions = max(WATCHED // len(np.unique(owners)), MIN_DIRECTIONS)
    return np.union1d(lowest, counted[extremes(binding.rest[counted], owners, directions)])
