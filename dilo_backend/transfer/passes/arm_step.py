"""One damped least-squares step of the arms' angles, towards conditions that are inequalities."""

import numpy as np

from dilo_backend.geometry.fields import lengths
from dilo_backend.transfer.passes.arm_chains import ELBOW, HAND, ArmChains
from dilo_backend.transfer.passes.vectors import IDENTITY

# As a share of the height: a condition that is missed by this much has half of its weight.
ONSET = 0.006
# Radians. An arm's step stays shorter than this, within which its rates hold.
MAX_STEP = 0.4


class Step:
    """Gathers the normal equations for A arms in T frames, whose changes of angles have these `costs` (T, A, 7, 7).

    A condition that all frames meet adds nothing, and is skipped.
    """

    def __init__(self, chains: ArmChains, costs: np.ndarray) -> None:
        self.chains, self.blocks, self.forces = chains, costs.copy(), np.zeros(costs.shape[:3], np.float32)
        self.columns: list[tuple[np.ndarray, ...]] = []
        self.coupled: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.columns or self.coupled or self.forces.any())

    def push(
        self, points: np.ndarray, directions: np.ndarray, needs: np.ndarray, segments: np.ndarray, weights: np.ndarray
    ) -> None:
        """Ask that points (T, A, 3, N) of some segments (N,) go in directions by any positive `needs` (T, A, N)."""
        if needs.max() > 0:
            self.columns.append((points, directions, np.maximum(needs, 0), segments, weights))

    def bend(self, angles: np.ndarray, lever: float, weight: float) -> None:
        """Ask that the elbows bend by `angles` (T, A), where a radian counts as a move as long as `lever`."""
        if angles.any():
            pulls = lever**2 * _faded(weight, lever * np.abs(angles))
            self.blocks[..., ELBOW, ELBOW] += pulls
            self.forces[..., ELBOW] += pulls * angles

    def join(self, signs: np.ndarray, points: np.ndarray, misses: np.ndarray, weight: float) -> None:
        """Ask that sums, with `signs` (P, A), of a point (T, A, 3) of each hand change by `misses` (T, P, 3)."""
        if misses.any():
            thrice = points[..., None].repeat(3, 3)
            rates = self.chains.rates(thrice, np.broadcast_to(IDENTITY, thrice.shape), np.full(3, HAND))
            roots = np.sqrt(_faded(weight, lengths(misses)))[..., None]
            rows = (roots * signs)[:, :, None, :, None] * rates.transpose(0, 3, 1, 2)[:, None]
            self.coupled = rows.reshape(len(rows), 3 * len(signs), -1), (roots * misses).reshape(len(rows), -1)

    def solved(self) -> np.ndarray:
        """Return the changes (T, A, 7) of the angles."""
        matrix, forces, (count, arms, _) = self.blocks, self.forces, self.forces.shape
        if self.columns:
            points, directions, needs, segments, weights = (
                np.concatenate(each, -1) for each in zip(*self.columns, strict=True)
            )
            rates = self.chains.rates(points, directions, segments)
            pulls = _faded(weights, needs)[:, :, None] * rates
            matrix, forces = matrix + pulls @ rates.mT, forces + np.matvec(pulls, needs)
        if self.coupled:
            rows, misses = self.coupled
            diagonal = matrix[:, :, :, None] * np.eye(arms, dtype=np.float32)[:, None, :, None]
            matrix = diagonal.reshape(count, 7 * arms, -1) + rows.mT @ rows
            forces = forces.reshape(count, -1) + np.vecmat(misses, rows)
        steps = np.linalg.solve(matrix, forces[..., None]).reshape(count, arms, 7)
        return steps / np.sqrt(1 + np.vecdot(steps, steps) / MAX_STEP**2)[..., None]


def _faded(weights: np.ndarray | float, needs: np.ndarray) -> np.ndarray:
    return weights * needs / (needs + ONSET)
