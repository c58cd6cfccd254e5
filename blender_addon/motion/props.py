"""Move props, such as a sword or a helmet, rigidly with the part of the body that holds them."""

from collections.abc import Generator

import numpy as np

from .offsets import Offsets

# As a share of the body's size: how much further from a prop than the nearest vertex a weight falls to zero.
CONTACT = 0.03
# More vertices than this tell no more of where a prop lies, or of how a hand has turned.
MAX_SAMPLES = 256


def contact_weights(body: np.ndarray, prop: np.ndarray) -> np.ndarray:
    """Return weights (V,) from 1 to 0 that fall with the distance of body vertices (V, 3) from a prop (P, 3)."""
    centre, falloff = prop.mean(0), CONTACT * np.ptp(body, axis=0).max()
    body, prop = body - centre, _subsampled(prop) - centre
    squares = (body @ (-2 * prop.T) + (prop**2).sum(1)).min(1) + (body**2).sum(1)
    gaps = np.sqrt(squares.clip(0))
    # A coarse mesh may have too few vertices that near to show a turn.
    limit = max(gaps.min() + falloff, 1.01 * np.sort(gaps)[: MAX_SAMPLES // 16][-1])
    return (1 - (gaps - gaps.min()) / (limit - gaps.min())).clip(0)


def rigid_motion(rest: np.ndarray, offsets: Offsets, weights: np.ndarray | None) -> Generator[None, None, np.ndarray]:
    """Return the rigid transforms (T, 4, 4) that best take vertices `rest` (V, 3) by their `offsets`.

    Weighted Procrustes (Kabsch), over the vertices with more than half the largest of the `weights` (V,). Without
    weights they are identities.
    """
    motion = np.tile(np.eye(4), (offsets.count, 1, 1))
    if weights is None:
        return motion
    chosen = _subsampled(np.flatnonzero(weights > weights.max() / 2))
    weights = weights[chosen] / weights[chosen].sum()
    before = rest[chosen].astype(np.float64)
    after = before + (yield from offsets.gathered(chosen))
    start, ends = weights @ before, weights @ after
    left, _, right = np.linalg.svd((after - ends[:, None]).swapaxes(1, 2) @ (weights[:, None] * (before - start)))
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    motion[:, :3, :3] = left @ right
    motion[:, :3, 3] = ends - motion[:, :3, :3] @ start
    return motion


def _subsampled(items: np.ndarray) -> np.ndarray:
    return items[:: len(items) // MAX_SAMPLES + 1]
