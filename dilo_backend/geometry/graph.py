"""Distances and smoothing along a mesh's edges."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.sparse.linalg import splu


def unique_edges(faces: np.ndarray) -> np.ndarray:
    """Each edge (E, 2) of the triangles once, lower index first."""
    return unique_pairs(faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))


def unique_pairs(pairs: np.ndarray) -> np.ndarray:
    """Each unordered pair (E, 2) of different indices once."""
    low, high = np.minimum(*pairs.T, dtype=np.int64), np.maximum(*pairs.T, dtype=np.int64)
    base = high.max(initial=0) + 1
    keys = np.sort((low * base + high)[low != high])  # `np.unique` is slower on so many.
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], base), 1)


def adjacency(edges: np.ndarray, values: np.ndarray, count: int) -> sparse.csr_array:
    """The symmetric matrix (count, count) that holds each edge's value."""
    half = sparse.csr_array((values, (edges[:, 0], edges[:, 1])), shape=(count, count))
    return sparse.csr_array(half + half.T)


def joined_pieces(edges: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` vertices, which is the same for those that edges join."""
    return connected_components(adjacency(edges, np.ones(len(edges)), count), directed=False)[1]


def laplacian(edges: np.ndarray, values: np.ndarray, count: int) -> sparse.csr_array:
    matrix = adjacency(edges, values, count)
    return sparse.csr_array(sparse.diags_array(matrix.sum(1)) - matrix)


def solver(system: sparse.sparray) -> Callable[[np.ndarray], np.ndarray]:
    """Factorise a symmetric, positive definite matrix for many right-hand sides."""
    options = {"SymmetricMode": True, "Relax": 4, "PanelSize": 4}  # A surface's supernodes are small.
    return splu(sparse.csc_array(system), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve


def edge_lengths(vertices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vertices[..., edges[:, 0], :] - vertices[..., edges[:, 1], :], axis=-1)


def spread_along(graph: sparse.csr_array, eligible: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` eligible vertices, each the farthest from those before it: every prefix is even."""
    distance = np.where(eligible, np.inf, 0)
    chosen: list[int] = []
    while len(chosen) < count and (reach := distance.max()) > 0:
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, dijkstra(graph, indices=chosen[-1:], limit=reach)[0])
    return np.array(chosen)
