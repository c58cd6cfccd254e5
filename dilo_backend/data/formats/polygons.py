"""Triangulate polygons and triangle strips."""

import numpy as np

# Vertices (V, 3) and triangles (F, 3).
Geometry = tuple[np.ndarray, np.ndarray]


def fans(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return triangles (F, 3), in order, for polygons of `sizes` (P,) whose `corners` follow one another."""
    first, step = _steps(sizes)
    return corners.astype(np.int64)[np.stack([first, first + step + 1, first + step + 2], 1)]


def strips(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return triangles (F, 3), wound one way, for strips of `sizes` (P,), less the degenerate ones that join strips."""
    first, step = _steps(sizes)
    start, odd = first + step, step % 2
    faces = corners.astype(np.int64)[np.stack([start, start + 1 + odd, start + 2 - odd], 1)]
    return faces[(faces != np.roll(faces, 1, 1)).all(1)]


def _steps(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each triangle (F,) where its run of corners starts, and its place in that run."""
    sizes = sizes.astype(np.int64)
    counts = np.maximum(sizes - 2, 0)
    first = np.repeat(np.cumsum(sizes) - sizes, counts)
    return first, np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
