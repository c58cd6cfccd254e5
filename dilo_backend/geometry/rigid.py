"""Rigid motions, one for each frame."""

from dataclasses import dataclass

import numpy as np
import torch

from dilo_backend.geometry.rotations import best_rotation


@dataclass(frozen=True)
class Rigid:
    """Matrices (T, 4, 4) on column vectors."""

    matrices: np.ndarray

    @staticmethod
    def still(count: int) -> "Rigid":
        return Rigid(np.tile(np.eye(4), (count, 1, 1)))

    @staticmethod
    def fitted(points: np.ndarray, moves: np.ndarray, weights: np.ndarray) -> "Rigid":
        """The motion nearest to moving points (V, 3) by `moves` (T, V, 3): exactly none where they are zero."""
        points, weights = points.astype(np.float64), weights.astype(np.float64) / weights.sum(dtype=np.float64)
        turns = best_rotation(*map(torch.from_numpy, (points, points + moves, weights))).numpy()
        turns[~moves.any((1, 2))] = np.eye(3)
        return Rigid.about(weights @ points, turns, weights @ moves)

    @staticmethod
    def about(pivot: np.ndarray, turns: np.ndarray, shifts: np.ndarray) -> "Rigid":
        """Turn by `turns` (T, 3, 3) about a pivot (3,), which moves by `shifts` (T, 3)."""
        motion = Rigid.still(len(turns))
        motion.matrices[:, :3, :3], motion.matrices[:, :3, 3] = turns, shifts + (pivot - turns @ pivot)
        return motion

    @property
    def turns(self) -> np.ndarray:
        return self.matrices[:, :3, :3]

    @property
    def is_moving(self) -> bool:
        return bool((self.matrices != np.eye(4)).any())

    @property
    def inverse(self) -> "Rigid":
        back = self.turns.swapaxes(1, 2)
        return Rigid.about(np.zeros(3), back, -(back @ self.matrices[:, :3, 3:])[..., 0])

    def undoing(self, base: "Rigid") -> "Rigid":
        """This motion as seen from something that moves by `base`."""
        return Rigid(np.linalg.solve(base.matrices, self.matrices))

    def moves(self, points: np.ndarray) -> np.ndarray:
        """How far (T, V, 3) points (V, 3), or each frame's own (T, V, 3), are moved."""
        change = (self.matrices - np.eye(4))[:, :3].astype(np.float32)
        return points @ change[:, :, :3].swapaxes(1, 2) + change[:, None, :, 3]

    def moved_to(self, pivot: np.ndarray, other: np.ndarray) -> "Rigid":
        """What this does at and around `pivot`, done at another."""
        return Rigid.about(other, self.turns, self.moves(pivot[None])[:, 0])
