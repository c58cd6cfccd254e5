"""Reduce a mesh to some of its own vertices."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from dilo_backend.geometry.graph import adjacency, edge_lengths, spread_along, unique_edges


def thinned(poses: np.ndarray, faces: np.ndarray, eligible: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of up to `count` of the `eligible` (V,) vertices, and triangles between them.

    They are evenly spaced in geodesic distance over the poses (T, V, 3). The triangles are the dual of their Voronoi
    cells.
    """
    edges = unique_edges(faces)
    graph = adjacency(edges, edge_lengths(poses, edges).mean(0), len(eligible))
    seeds = spread_along(graph, eligible, count)
    owner = dijkstra(graph, indices=seeds, min_only=True, return_predecessors=True)[2][faces]
    joined = owner[(owner != np.roll(owner, 1, 1)).all(1)]
    joined = joined[np.unique(np.sort(joined), axis=0, return_index=True)[1]]
    # A piece as small as an eyeball gets a seed but no triangle.
    seeds = seeds[np.isin(seeds, joined)]
    rank = np.zeros(len(eligible), np.int64)
    rank[seeds] = np.arange(len(seeds))
    return seeds, rank[joined]


def thinned_to(vertices: np.ndarray, faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `thinned` with at least `count` vertices, if the mesh has so many."""
    used, asked = np.isin(np.arange(len(vertices)), faces), count
    while True:
        kept, joined = thinned(vertices[None], faces, used, asked)
        if len(kept) >= count or asked >= len(vertices):
            return kept, joined
        asked += count - len(kept)
