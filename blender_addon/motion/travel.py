"""Keep a character on the spot."""

import numpy as np

# As a share of its height, how far a character may stray from where it stands.
LEASH = 0.2


def in_place(roots: np.ndarray, centre: np.ndarray, height: float) -> np.ndarray:
    """A clip's root motion (T, 4, 4) without its way across the floor. Sway, jumps and turns stay, and loops close."""
    path = (roots[:, :3, :3] @ centre + roots[:, :3, 3])[:, :2]
    sway = path - np.linspace(path[0], path[-1], len(path))
    reach = np.linalg.norm(sway, axis=1, keepdims=True) / (LEASH * height)
    held = roots.copy()
    held[:, :2, 3] += centre[:2] + sway / (1 + reach**4) ** 0.25 - path
    return held
