"""Keep a character on the spot."""

import numpy as np

# As a share of its height, how far a character may stray from where it stands.
MAX_DRIFT = 0.2


def travel(path: np.ndarray, home: np.ndarray, height: float) -> np.ndarray:
    """Return the horizontal travel (T, 3) in the `path` (T, 3) of a point that is to stay near its `home` (3,).

    That is the straight line from its first position to its last, and what a soft clamp takes off the rest. So sway,
    jumps and turns stay, and loops close.
    """
    sway = (path - np.linspace(path[0], path[-1], len(path)))[:, :2]
    drift = np.linalg.norm(sway, axis=1, keepdims=True) / (MAX_DRIFT * height)
    return np.pad(path[:, :2] - home[:2] - sway / (1 + drift**4) ** 0.25, ((0, 0), (0, 1)))


def in_place(roots: np.ndarray, centre: np.ndarray, height: float) -> np.ndarray:
    """Return root motion (T, 4, 4) without the travel of the point `centre` (3,)."""
    held = roots.copy()
    held[:, :3, 3] -= travel(roots[:, :3, :3] @ centre + roots[:, :3, 3], centre, height)
    return held
