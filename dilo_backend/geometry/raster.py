"""A z-buffer: what is seen of triangles along the Y axis."""

import numpy as np


def rasterise(vertices: np.ndarray, faces: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the least Y (size, size) at each whole X and Z from zero, and its triangle: inf and -1 where none is."""
    x, y, z = (np.ascontiguousarray(each)[faces.T] for each in vertices.T)
    (left, right), (bottom, top) = (
        (np.ceil(each.min(0)).clip(0, size), np.floor(each.max(0)).clip(-1, size - 1)) for each in (x, z)
    )
    area = (x[1] - x[0]) * (z[2] - z[0]) - (x[2] - x[0]) * (z[1] - z[0])
    own = np.flatnonzero((right >= left) & (top >= bottom) & (area != 0))
    heights = (top - bottom + 1)[own].astype(np.int32)
    counts = heights * (right - left + 1)[own].astype(np.int32)
    across, up = np.divmod(np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts), heights.repeat(counts))
    triangle = own.repeat(counts)
    column, row = left[triangle] + across.astype(x.dtype), bottom[triangle] + up.astype(x.dtype)
    dx, dz = x.take(triangle, 1) - column, z.take(triangle, 1) - row
    weights = np.stack([dx[one] * dz[other] - dx[other] * dz[one] for one, other in ((1, 2), (2, 0), (0, 1))])
    weights /= area[triangle]
    inside = np.flatnonzero(weights.min(0) >= -1e-5)
    triangle, pixel = triangle[inside], (column[inside] * size + row[inside]).astype(int)
    depth = (weights.take(inside, 1) * y.take(triangle, 1)).sum(0)
    depths, triangles = np.full(size * size, np.inf, depth.dtype), np.full(size * size, -1)
    np.minimum.at(depths, pixel, depth)
    nearest = depth == depths[pixel]
    triangles[pixel[nearest]] = triangle[nearest]
    return depths.reshape(size, size), triangles.reshape(size, size)
