"""Values on a mesh's vertices."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...c,...c->...", vectors, vectors))


def ramp(values: np.ndarray, zero: float, one: float) -> np.ndarray:
    """A smooth step between two values, in either order, that is exactly 0 and 1 beyond them."""
    share = ((values - zero) / (one - zero)).clip(0, 1)
    return share * share * (3 - 2 * share)


def closest(points: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the points (P, C), the distance to the nearest of `among` (Q, C), and its index."""
    distances, indices = KDTree(among, balanced_tree=False, compact_nodes=False).query(points, workers=-1)
    return np.asarray(distances), np.asarray(indices)


def mixed(matrix: sparse.csr_array, frames: np.ndarray) -> np.ndarray:
    """`matrix` (W, V) times each of the frames (T, V, 3)."""
    return np.stack([matrix @ frame for frame in frames], dtype=np.float32)
