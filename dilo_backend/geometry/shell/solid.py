"""The solid inside oriented points, on a grid."""

import numpy as np
from scipy import fft, ndimage

# In cells. This much blur hides the gaps between the points, and the grid's steps.
BLUR = 0.7


def winding_numbers(points: np.ndarray, vectors: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a grid that is about one inside a surface and zero outside, also where the surface has holes.

    The points (P, 3) are in cells, and `vectors` (P, 3) are their outward normals times their areas. It is a Poisson
    solve, as in Poisson surface reconstruction, with zero at the grid's border.
    """
    cells = np.ravel_multi_index(tuple(points.round().astype(int).T), shape)
    flows = (np.bincount(cells, each, np.prod(shape)).reshape(shape).astype(np.float32) for each in vectors.T)
    divergence = np.sum([np.gradient(flow, axis=axis) for axis, flow in enumerate(flows)], 0)
    x, y, z = np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(1, count + 1) / count, dtype=np.float32) for count in shape))
    return ndimage.gaussian_filter(fft.idstn(fft.dstn(divergence) / (x + y + z)), BLUR)


def signed_distances(inside: np.ndarray) -> np.ndarray:
    """Return each cell's distance, in cells, from the surface of those that are marked. It is negative inside."""
    distances = np.where(
        inside, 0.5 - ndimage.distance_transform_edt(inside), ndimage.distance_transform_edt(~inside) - 0.5
    )
    return ndimage.gaussian_filter(distances.astype(np.float32), BLUR)


def nearest_labels(points: np.ndarray, labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a grid with the label (P,), zero or more, of the nearest of the points (P, 3), which are in cells."""
    grid = np.full(shape, -1)
    grid[tuple(points.round().astype(int).T)] = labels
    return grid[tuple(ndimage.distance_transform_edt(grid < 0, return_distances=False, return_indices=True))]
