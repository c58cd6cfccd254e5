"""Unit quaternions, in Blender's order w, x, y, z."""

import numpy as np


def matrix_to_quaternion(matrices: np.ndarray) -> np.ndarray:
    """Return the quaternions (..., 4) of rotations (..., 3, 3), by Shepperd's method."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(matrices, (-2, -1), (0, 1)).copy()
    # Each row is the quaternion times one of its components. The largest of those loses least precision.
    rows = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    best = np.take_along_axis(rows, np.einsum("ii...->i...", rows).argmax(0)[None, None], 0)[0]
    return normalised(np.moveaxis(best, 0, -1))


def quaternion_to_matrix(quaternions: np.ndarray) -> np.ndarray:
    """Return the rotations (..., 3, 3) of quaternions (..., 4)."""
    w, x, y, z = np.moveaxis(quaternions, -1, 0)
    halves = [
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    ]
    return np.moveaxis(2 * np.array(halves), (0, 1), (-2, -1))


def normalised(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]


def continuous(quaternions: np.ndarray) -> np.ndarray:
    """Flip quaternions (T, ..., 4), in place, into the hemisphere of the one before, so blends take the short way."""
    flips = (quaternions[1:] * quaternions[:-1]).sum(-1) < 0
    quaternions[1:] *= np.where(np.cumsum(flips, 0) % 2, -1, 1)[..., None]
    return quaternions
