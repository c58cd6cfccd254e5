"""A mesh welded at its seams and coarsened, for spreading values along its own surface."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dilo_backend.geometry.graph import (
    adjacency,
    edge_lengths,
    joined_pieces,
    laplacian,
    solver,
    unique_edges,
    unique_pairs,
)
from dilo_backend.geometry.surface import vertex_areas

# As a share of a cluster's size: rounding errors, and nothing that an artist meant.
WELD_DISTANCE = 1 / 800
# Clusters that spread by less than the root of this, as across a surface, give no slope in that direction.
FLAT = 0.01


class Clusters:
    """`twin` (W,) takes the mesh's vertices to the welded `vertices`, and `labels` those to the clusters.

    `first` is one of the mesh's vertices for each welded one, and `faces` are the mesh's, on the welded vertices.
    Where a vertex has a `coarseness` (W,) of n, its cluster is 2 to the n cells wide.
    """

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, cell: float, coarseness: np.ndarray | int = 0) -> None:
        cells = _cells(vertices, WELD_DISTANCE * cell)
        _, self.first, self.twin = np.unique(cells, return_index=True, return_inverse=True)
        self.vertices, self.faces, self.cell = vertices[self.first], self.twin[faces], cell
        edges = unique_edges(self.faces)
        self.sizes = cell * 2.0 ** np.broadcast_to(coarseness, len(vertices))[self.first, None]
        self.labels = _clusters(self.vertices, edges, self.sizes)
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
        return solver(sparse.diags_array(masses) + distance**2 * self.laplacian)

    @cached_property
    def interpolation(self) -> sparse.csr_array:
        """Each welded vertex's weights on its own and the adjoining clusters, so that dense meshes show no steps."""
        blend = sparse.csr_array(self.neighbours + sparse.eye_array(self.count)).astype(np.float32)[self.labels]
        counts, squares = np.diff(blend.indptr), np.zeros(blend.nnz, np.float32)
        for own, centres in zip(self.vertices.T, self.centres.T.astype(self.vertices.dtype), strict=True):
            squares += np.square(own.repeat(counts) - centres[blend.indices])
        blend.data = np.exp(squares * (-2 / self.sizes[:, 0] ** 2).astype(np.float32).repeat(counts)) + 1e-20
        blend.data /= np.add.reduceat(blend.data, blend.indptr[:-1]).repeat(counts)
        return blend

    @cached_property
    def linear_interpolation(self) -> sparse.csr_array:
        """Like `interpolation`, but true to a steady slope, by moving least squares. Weights may be negative."""
        blend = self.interpolation.tocoo(copy=True)
        middles = self.interpolation @ self.centres
        arms = (self.centres[blend.col] - middles[blend.row]) / self.sizes[blend.row]
        summing = sparse.csr_array((blend.data, (blend.row, np.arange(blend.nnz))))
        spreads = (summing @ (arms[:, :, None] * arms[:, None]).reshape(-1, 9)).reshape(-1, 3, 3) + FLAT * np.eye(3)
        slopes = np.linalg.solve(spreads, ((self.vertices - middles) / self.sizes)[..., None])[..., 0]
        blend.data *= 1 + (arms * slopes[blend.row]).sum(1)
        return sparse.csr_array(blend)


def _cells(vertices: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """One number for each vertex's cell in a grid. The far cells of stray vertices merge into the outermost."""
    reach = 2**20 - 1
    cells = np.clip(np.round(vertices / size), -reach, reach).astype(np.int64) + reach
    return np.ravel_multi_index(tuple(cells.T), (2 * reach + 1,) * 3)


def _clusters(vertices: np.ndarray, edges: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Label vertices that share a grid cell and are joined inside it. Surfaces that merely touch stay apart."""
    cells, (one, other) = _cells(vertices, sizes), edges.T
    inner = edges[(cells[one] == cells[other]) & (sizes[one, 0] == sizes[other, 0])]
    return joined_pieces(inner, len(vertices))
