"""What the readers of mesh files share."""

import numpy as np

Geometry = tuple[np.ndarray, np.ndarray]


def fans(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Triangles (F, 3), in order, for polygons of `sizes` (P,) whose `corners` follow one another."""
    sizes = sizes.astype(np.int64)
    counts = np.maximum(sizes - 2, 0)
    first = np.repeat(np.cumsum(sizes) - sizes, counts)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
    return corners.astype(np.int64)[np.stack([first, second, second + 1], 1)]
