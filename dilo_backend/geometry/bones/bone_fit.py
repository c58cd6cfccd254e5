"""The motion of bones that best explains the motion of their skin."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

# What each bone's own Procrustes problem counts for beside the joint one. It settles bones that share all their skin.
APART = 0.01


class BoneFit:
    """Inverts linear blend skinning for vertices at `rest` (V, 3) with `weights` (V, J), by least squares.

    Fitting each bone to its skin alone would mix its neighbours' turns into its own. Only some `vertices` (N,) are
    read: up to `count` for each bone, spread over those that follow it most. Each bone has a `mass` (J,), which is
    zero without skin, a `centre` (J, 3) and a covariance (J, 3, 3) among `spreads`.
    """

    def __init__(self, rest: np.ndarray, weights: sparse.csr_array, areas: np.ndarray, count: int) -> None:
        columns, rng = sparse.csc_array(weights), np.random.default_rng(0)
        stands_for = np.zeros(len(rest))
        for start, end in zip(columns.indptr, columns.indptr[1:], strict=False):
            own, shares = columns.indices[start:end], columns.data[start:end].astype(float)
            strong = own[shares > shares.max(initial=0) / 2]
            picks = rng.permutation(strong)[:count]
            stands_for[picks] = np.maximum(stands_for[picks], areas[picks] * len(strong) / max(len(picks), 1))
        self.vertices = np.flatnonzero(stands_for)
        points, skin = rest[self.vertices].astype(float), weights[self.vertices].toarray().astype(float)
        masses = skin * stands_for[self.vertices, None] / stands_for.sum()
        self.mass = masses.sum(0)
        self.centres = masses.T @ points / self.mass[:, None].clip(1e-30)
        arms = np.pad(points[:, None] - self.centres, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        moments = (masses[..., None] * arms).transpose(1, 2, 0) @ arms.swapaxes(0, 1)
        self.spreads = moments[:, :3, :3] / self.mass[:, None, None].clip(1e-30)

        # The unknowns are each bone's affine map, in the space where its own skin is white.
        values, axes = np.linalg.eigh(self.spreads)
        values = np.maximum(values, 1e-8 * values[:, -1:] + 1e-30)
        whiten = np.zeros_like(moments)
        whiten[:, :3, :3], whiten[:, 3, 3] = axes / np.sqrt(values)[:, None], 1
        white = (arms.swapaxes(0, 1) @ whiten).swapaxes(0, 1) / np.sqrt(self.mass.clip(1e-30))[:, None]
        design, weighed = ((each[..., None] * white).reshape(len(points), -1) for each in (skin, masses))
        solved = np.linalg.solve(weighed.T @ design + APART * np.eye(design.shape[1]), (1 + APART) * weighed.T)
        back = np.zeros_like(moments)
        back[:, :3, :3], back[:, 3, 3] = axes * np.sqrt(values)[:, None], 1
        back /= np.sqrt(self.mass.clip(1e-30))[:, None, None]
        self._sums = torch.from_numpy(back @ solved.reshape(len(back), 4, -1)).float().flatten(0, 1)

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bones' Procrustes matrices (T, J, 3, 3) and moved centres (T, J, 3) for `vertices` (T, N, 3)."""
        # Without their mean, far frames round as little as near ones.
        middle = points.mean(1, keepdim=True)
        sums = self._sums @ (points - middle).permute(1, 0, 2).flatten(1)
        sums = sums.view(-1, 4, len(points), 3).permute(2, 0, 3, 1)
        return sums[..., :3], sums[..., 3] + middle
