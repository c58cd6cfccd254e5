"""One damped least-squares step of the arms' angles, towards conditions that are inequalities."""

import numpy as np
import torch
from torch import Tensor

# As a share of the height: a condition that is missed by this much has half of its weight.
ONSET = 0.006
# Radians. An arm's step stays shorter than this, within which its rates hold.
MAX_STEP = 0.3


class Step:
    """Gathers the normal equations for A arms in T frames, whose changes of angles have these `costs` (T, A, 7, 7)."""

    def __init__(self, costs: Tensor) -> None:
        self.blocks, self.forces = costs, torch.zeros(*costs.shape[:3], 1)
        self.rows, self.misses = torch.zeros(len(costs), 0, 7 * costs.shape[1]), torch.zeros(len(costs), 0, 1)

    def at_least(self, rates: Tensor, needs: Tensor, weights: Tensor | float) -> None:
        """Ask that values, which change at `rates` (T, A, ..., 7), grow by any positive `needs` (T, A, ...)."""
        needs, shape = needs.clamp_min(0), (*needs.shape[:2], -1, 7)
        pulls = (weights * needs / (needs + ONSET))[..., None] * rates
        pulls, rates = pulls.reshape(shape).mT, rates.expand_as(pulls).reshape(shape)
        self.blocks, self.forces = self.blocks + pulls @ rates, self.forces + pulls @ needs.reshape(*shape[:3], 1)

    def between(self, pairs: np.ndarray, rates: Tensor, misses: Tensor, weight: float) -> None:
        """Ask that offsets change by `misses` (T, P, 3), between pairs (2, P) of points with `rates` (T, A, 3, 7)."""
        (first, second), needs = torch.eye(rates.shape[1])[torch.from_numpy(pairs)], misses.norm(dim=2, keepdim=True)
        roots = (weight * needs / (needs + ONSET)).sqrt()
        rows = (first - second)[:, None, :, None] * rates.transpose(1, 2)[:, None]
        self.rows = torch.cat([self.rows, (roots[..., None] * rows.flatten(3)).flatten(1, 2)], 1)
        self.misses = torch.cat([self.misses, (roots * misses).flatten(1)[..., None]], 1)

    def solved(self) -> Tensor:
        """Return the changes (T, A, 7) of the angles."""
        diagonal = self.blocks[:, :, :, None] * torch.eye(self.blocks.shape[1])[:, None, :, None]
        matrix = diagonal.flatten(3).flatten(1, 2) + self.rows.mT @ self.rows
        steps = torch.linalg.solve(matrix, self.forces.flatten(1, 2) + self.rows.mT @ self.misses)
        steps = steps.reshape(self.forces.shape[:3])
        return steps * (1 + steps.square().sum(2, keepdim=True) / MAX_STEP**2).rsqrt()
