"""Keep a character on the spot."""

import numpy as np

# As a share of its height, how far a character may stray from where it stands.
MAX_DRIFT = 0.2


def in_place(roots: np.ndarray, centre: np.ndarray, height: float) -> np.ndarray:
    """Return root motion (T, 4, 4) without the horizontal travel of the point `centre` (3,).

    The straight line from its first position to its last is subtracted, and what is left is softly clamped. So sway,
    jumps and turns stay, and loops close.
    """
    path = (roots[:, :3, :3] @ centre + roots[:, :3, 3])[:, :2]
    sway = path - np.linspace(path[0], path[-1], len(path))
    drift = np.linalg.norm(sway, axis=1, keepdims=True) / (MAX_DRIFT * height)
    held = roots.copy()
    held[:, :2, 3] += centre[:2] + sway / (1 + drift**4) ** 0.25 - path
    return held
