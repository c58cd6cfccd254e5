"""Move props, such as a sword or a helmet, rigidly with the part of the body that holds them."""

import numpy as np

# Of the body's size: vertices this much further from a prop than the nearest one still hold it.
CONTACT = 0.03
# More vertices than this tell no more of where a prop lies, or of how a hand has turned.
ENOUGH = 256


def touching(body: np.ndarray, prop: np.ndarray) -> np.ndarray:
    """How firmly (V,) each vertex of the body (V, 3) holds a prop (P, 3), by their distance."""
    centre, reach = prop.mean(0), CONTACT * np.ptp(body, axis=0).max()
    body, prop = body - centre, _few(prop) - centre
    squares = (body @ (-2 * prop.T) + (prop**2).sum(1)).min(1) + (body**2).sum(1)
    gaps = np.sqrt(squares.clip(0))
    # A coarse mesh may have too few vertices that near to show a turn.
    limit = max(gaps.min() + reach, 1.01 * np.sort(gaps)[: ENOUGH // 16][-1])
    return (1 - (gaps - gaps.min()) / (limit - gaps.min())).clip(0)


def grip_motion(rest: np.ndarray, offsets: np.ndarray, grip: np.ndarray) -> np.ndarray:
    """The rigid motion (T, 4, 4) nearest to that of vertices (V, 3) with `offsets` (T, V, 3), by `grip` (V,)."""
    chosen = _few(np.flatnonzero(grip > grip.max() / 2))
    weights = grip[chosen] / grip[chosen].sum()
    before = rest[chosen].astype(np.float64)
    after = before + offsets[:, chosen]
    start, ends = weights @ before, weights @ after
    left, _, right = np.linalg.svd((after - ends[:, None]).swapaxes(1, 2) @ (weights[:, None] * (before - start)))
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    motion = np.tile(np.eye(4), (len(offsets), 1, 1))
    motion[:, :3, :3] = left @ right
    motion[:, :3, 3] = ends - motion[:, :3, :3] @ start
    return motion


def _few(items: np.ndarray) -> np.ndarray:
    return items[:: len(items) // ENOUGH + 1]
