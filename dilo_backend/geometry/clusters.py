"""A mesh welded at its seams and coarsened, for spreading values along its own surface."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from dilo_backend.geometry.graph import adjacency, edge_lengths, laplacian, unique_edges, unique_pairs
from dilo_backend.geometry.surface import vertex_areas

# As a share of a cluster's size: rounding errors, and nothing that an artist meant.
WELD_DISTANCE = 1 / 800


class Clusters:
    """`twin` (W,) takes the mesh's vertices to the welded `vertices`, and `labels` those to the clusters.

    `first` is one of the mesh's vertices for each welded one, and `faces` are the mesh's, on the welded vertices.
    """

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, cell: float) -> None:
        cells = _cells(vertices, WELD_DISTANCE * cell)
        _, self.first, self.twin = np.unique(cells, return_index=True, return_inverse=True)
        self.vertices, self.faces, self.cell = vertices[self.first], self.twin[faces], cell
        edges = unique_edges(self.faces)
        self.labels = _clusters(self.vertices, edges, cell)
        members = sparse.csr_array((np.ones(len(self.labels)), (self.labels, np.arange(len(self.labels)))))
        self.count = members.shape[0]
        # Averages the welded vertices' values over each cluster.
        self.means = sparse.csr_array(sparse.diags_array(1 / members.sum(1)) @ members)
        self.centres = self.means @ self.vertices
        self.areas = np.maximum(members @ vertex_areas(self.vertices, self.faces), 1e-4 * cell**2)
        links = unique_pairs(self.labels[edges])
        self.neighbours = adjacency(links, np.ones(len(links)), self.count)
        conductance = self.areas[links].mean(1) / (edge_lengths(self.centres, links) ** 2 + 1e-12) / 2
        self.laplacian = laplacian(links, np.minimum(conductance, 1), self.count)
        self.pieces = connected_components(self.neighbours, directed=False)[1]

    def spread(self, sums: np.ndarray, masses: np.ndarray, distance: float) -> np.ndarray:
        """Smooth the weighted means `sums` (C, K) over `masses` (C,), by `distance` where mass equals area."""
        return self.spreader(masses, distance)(sums)

    def spreader(self, masses: np.ndarray, distance: float) -> Callable[[np.ndarray], np.ndarray]:
        """`spread`, prepared for many sums."""
        system = sparse.csc_array(sparse.diags_array(masses) + distance**2 * self.laplacian)
        return splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve

    @cached_property
    def interpolation(self) -> sparse.csr_array:
        """Each welded vertex's weights on its own and the adjoining clusters, so that dense meshes show no steps."""
        blend = sparse.csr_array(self.neighbours + sparse.eye_array(self.count))[self.labels].tocoo()
        offsets = self.vertices[blend.row] - self.centres[blend.col]
        blend.data = np.exp(-2 * np.square(offsets / self.cell).sum(1)).astype(np.float32) + 1e-20
        return sparse.csr_array(sparse.diags_array(1 / blend.sum(1)) @ blend)


def _cells(vertices: np.ndarray, size: float) -> np.ndarray:
    """One number for each vertex's cell in a grid. The far cells of stray vertices merge into the outermost."""
    reach = 2**20 - 1
    cells = np.clip(np.round(vertices / size), -reach, reach).astype(np.int64) + reach
    return np.ravel_multi_index(tuple(cells.T), (2 * reach + 1,) * 3)


def _clusters(vertices: np.ndarray, edges: np.ndarray, cell: float) -> np.ndarray:
    """Label vertices that share a grid cell and are joined inside it. Surfaces that merely touch stay apart."""
    cells = _cells(vertices, cell)
    inner = edges[cells[edges[:, 0]] == cells[edges[:, 1]]]
    return connected_components(adjacency(inner, np.ones(len(inner)), len(vertices)), directed=False)[1]
