"""Forests of bones, given by each one's parent, which is -1 for a root. They may be listed in any order."""

import numpy as np


def depths(parents: np.ndarray) -> np.ndarray:
    """Return how many bones (J,) are above each, or raise ValueError if some form a cycle."""
    found, above = np.zeros(len(parents), int), np.asarray(parents)
    for _ in range(len(parents) + 1):
        if (above < 0).all():
            return found
        found, above = found + (above >= 0), np.where(above < 0, -1, parents[above])
    raise ValueError("some bones are their own ancestors")


def top_down(parents: np.ndarray) -> list[int]:
    """Return the bones, each after its parent."""
    return depths(parents).argsort(kind="stable").tolist()


def subtrees(parents: np.ndarray) -> np.ndarray:
    """Return a matrix (J, J) whose row j marks bone j and all below it."""
    below = np.eye(len(parents), dtype=bool)
    for bone in reversed(top_down(parents)):
        if parents[bone] >= 0:
            below[parents[bone]] |= below[bone]
    return below


def nearest_marked(parents: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Return each bone (J,) if it is `marked` (J,), or else the nearest above it that is, or else -1."""
    found = np.full(len(parents) + 1, -1)  # The last place serves the parent -1.
    for bone in top_down(parents):
        found[bone] = bone if marked[bone] else found[parents[bone]]
    return found[:-1]


def world_matrices(local: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return each bone's transform in the world (..., J, 4, 4), from those relative to its parent."""
    world = local.copy()
    for bone in top_down(parents):
        if parents[bone] >= 0:
            world[..., bone, :, :] = world[..., parents[bone], :, :] @ local[..., bone, :, :]
    return world
