"""Vectors in small float32 arrays, in as few NumPy calls as can be."""

import numpy as np

IDENTITY = np.eye(3, dtype=np.float32)
LEVI_CIVITA = np.cross(IDENTITY, IDENTITY[:, None]).reshape(3, 9)


def cross_matrices(vectors: np.ndarray) -> np.ndarray:
    """Return the matrices (..., 3, 3) that multiply as the cross product with vectors (..., 3) does."""
    return (vectors.reshape(-1, 3) @ LEVI_CIVITA).reshape(*vectors.shape, 3)


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.matvec(cross_matrices(first), second)


def homogeneous(points: np.ndarray) -> np.ndarray:
    """Return points (..., 3, N) with a fourth coordinate of one."""
    return np.concatenate([points, np.ones_like(points[..., :1, :])], -2)


def normalised(vectors: np.ndarray, axis: int = -1, least: float = 1e-12) -> np.ndarray:
    """Return unit vectors, but for those shorter than `least`, which are divided by that."""
    return vectors / np.maximum(np.sqrt(np.square(vectors).sum(axis, keepdims=True)), least)


def rotations_by(vectors: np.ndarray) -> np.ndarray:
    """Return the rotations (..., 3, 3) for axes times angles in radians (..., 3), by Rodrigues' formula."""
    halves = np.sqrt(np.vecdot(vectors, vectors) + 1e-30)[..., None] / 2
    crosses = cross_matrices(vectors * (np.sin(halves) / halves))
    return IDENTITY + np.cos(halves)[..., None] * crosses + crosses / 2 @ crosses


def softmin(values: np.ndarray, axis: int, blend: float) -> np.ndarray:
    """Return shares that sum to one along an axis. They favour the least value, and are zero from 4 `blend`s above."""
    shares = np.square(np.square(np.maximum(1 + (values.min(axis, keepdims=True) - values) / (4 * blend), 0)))
    return shares / shares.sum(axis, keepdims=True)
