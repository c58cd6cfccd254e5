"""Limit a transfer to a part of a mesh."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components, dijkstra

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.fields import ramp
from dilo_backend.geometry.graph import adjacency, edge_lengths, unique_edges


def softened(mesh: Mesh, softness: float) -> Mesh:
    """The mesh with its mask fading in from the edge, over this share of the way to each patch's middle."""
    if mesh.mask is None:
        return mesh
    vertices, twin = np.unique(mesh.vertices, axis=0, return_inverse=True)
    twin, mask = twin.ravel(), np.zeros(len(vertices), np.float32)
    np.maximum.at(mask, twin, mesh.mask)  # Both sides of a seam move alike.
    if softness > 0 and not mask.all():
        edges = unique_edges(twin[mesh.faces])
        graph = adjacency(edges, edge_lengths(vertices, edges), len(vertices))
        depths = dijkstra(graph, indices=np.flatnonzero(mask == 0), min_only=True)
        inside = np.flatnonzero((mask > 0) & np.isfinite(depths))
        patches = connected_components(graph[inside][:, inside], directed=False)[1]
        deepest = np.zeros(len(inside))
        np.maximum.at(deepest, patches, depths[inside])
        mask[inside] = np.minimum(mask[inside], ramp(depths[inside] / deepest[patches], 0, softness))
    return replace(mesh, mask=mask[twin])
