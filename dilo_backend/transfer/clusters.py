"""A mesh welded at its seams and coarsened, for spreading values along its own surface."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from dilo_backend.geometry.graph import adjacency, edge_lengths, laplacian, unique_edges, unique_pairs
from dilo_backend.geometry.surface import corner_matrix, face_areas
from dilo_backend.transfer.prepare import Surface

# Lengths are for a surface of area one, on which 0.01 is 13 mm of a person.
WELD_DISTANCE = 1e-5
# With clusters of this size, a million vertices cost little more than 20,000.
CELL = 0.008


class Clusters:
    """`twin` (W,) takes the mesh's vertices to the welded `vertices`, and `labels` those to the clusters."""

    def __init__(self, surface: Surface) -> None:
        self.vertices, faces, self.twin = _welded(surface.normalised(surface.mesh.vertices), surface.mesh.faces)
        edges = unique_edges(faces)
        self.labels = _clusters(self.vertices, edges)
        members = sparse.csr_array((np.ones(len(self.labels)), (self.labels, np.arange(len(self.labels)))))
        self.count = members.shape[0]
        self.centres = members @ self.vertices / members.sum(1)[:, None]
        thirds = np.repeat(face_areas(self.vertices, faces), 3) / 3
        self.areas = np.maximum(members @ np.bincount(faces.ravel(), thirds, len(self.vertices)), 1e-4 * CELL**2)
        links = unique_pairs(self.labels[edges])
        self.neighbours = adjacency(links, np.ones(len(links)), self.count)
        conductance = self.areas[links].mean(1) / (edge_lengths(self.centres, links) ** 2 + 1e-12) / 2
        self.laplacian = laplacian(links, np.minimum(conductance, 1), self.count)
        # Reads the clusters' values at the surface's samples.
        self.at_samples = corner_matrix(self.labels[faces[surface.triangles]], surface.barycentric, self.count)

    def spread(self, sums: np.ndarray, masses: np.ndarray, distance: float) -> np.ndarray:
        """Smooth the weighted means `sums` (C, K) over `masses` (C,), by `distance` where mass equals area."""
        system = sparse.csc_array(sparse.diags_array(masses) + distance**2 * self.laplacian)
        return splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve(sums)

    def interpolation(self) -> sparse.csr_array:
        """Each welded vertex's weights on its own and the adjoining clusters, so that dense meshes show no steps."""
        blend = sparse.csr_array(self.neighbours + sparse.eye_array(self.count))[self.labels].tocoo()
        offsets = self.vertices[blend.row] - self.centres[blend.col]
        blend.data = np.exp(-2 * np.square(offsets / CELL).sum(1)).astype(np.float32) + 1e-20
        return sparse.csr_array(sparse.diags_array(1 / blend.sum(1)) @ blend)


def _welded(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices with coincident ones merged, the faces on them, and what each original vertex became."""
    _, first, twin = np.unique(_cells(vertices, WELD_DISTANCE), return_index=True, return_inverse=True)
    return vertices[first], twin[faces], twin


def _cells(vertices: np.ndarray, size: float) -> np.ndarray:
    """One number for each vertex's cell in a grid. The far cells of stray vertices merge into the outermost."""
    reach = 2**20 - 1
    cells = np.clip(np.round(vertices / size), -reach, reach).astype(np.int64) + reach
    return np.ravel_multi_index(tuple(cells.T), (2 * reach + 1,) * 3)


def _clusters(vertices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Label vertices that share a grid cell and are joined inside it. Surfaces that merely touch stay apart."""
    cells = _cells(vertices, CELL)
    inner = edges[cells[edges[:, 0]] == cells[edges[:, 1]]]
    return connected_components(adjacency(inner, np.ones(len(inner)), len(vertices)), directed=False)[1]
