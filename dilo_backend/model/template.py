"""The coarse mesh that a model generates, and the structure that the transfer reads from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from dilo_backend.geometry.graph import adjacency, edge_lengths, unique_edges

# The most central fifth of a body is its trunk, whose motion is the rigid motion of the whole.
CORE_SHARE = 0.2
# One local frame for this many vertices: with fewer, whole fingers go without one.
VERTICES_PER_NODE = 2
# A node's patch fades out over this many mean edge lengths.
PATCH_RADIUS = 0.9


@dataclass(frozen=True, eq=False)
class Template:
    """A typical training mesh, reduced. Z is up, the area is about one, and every prefix of vertices is even.

    `indices` gives each vertex's place in the training meshes, whose `Mesh.topology` is `topology`.
    """

    vertices: np.ndarray
    faces: np.ndarray
    indices: np.ndarray
    topology: str

    @cached_property
    def edges(self) -> np.ndarray:
        return unique_edges(self.faces)

    @cached_property
    def spacing(self) -> float:
        return float(edge_lengths(self.vertices, self.edges).mean())

    @cached_property
    def node_count(self) -> int:
        """The first vertices double as nodes, each of which carries a local frame."""
        return len(self.vertices) // VERTICES_PER_NODE

    @cached_property
    def coarse_nodes(self) -> slice:
        """Half the nodes, which is enough to find a body's parts and its core."""
        return slice(self.node_count // 2)

    @cached_property
    def node_distances(self) -> np.ndarray:
        """Distances (N, V) along the surface; infinite between loose pieces."""
        graph = adjacency(self.edges, edge_lengths(self.vertices, self.edges), len(self.vertices))
        return dijkstra(graph, indices=np.arange(self.node_count))

    @cached_property
    def links(self) -> np.ndarray:
        """The pairs of nodes (E, 2) whose territories meet."""
        return unique_edges(self.node_distances.argmin(0)[self.faces])

    @cached_property
    def sparse_patches(self) -> sparse.csr_array:
        """Each node's weights (N, V) on the vertices around it; rows sum to one."""
        radius = PATCH_RADIUS * self.spacing
        nodes, near = np.nonzero(self.node_distances < 3 * radius)
        weights = np.exp(-np.square(self.node_distances[nodes, near] / radius) / 2)
        weights /= np.bincount(nodes, weights)[nodes]
        return sparse.csr_array((weights.astype(np.float32), (nodes, near)), (self.node_count, len(self.vertices)))

    @cached_property
    def patches(self) -> np.ndarray:
        return self.sparse_patches.toarray()

    @cached_property
    def core(self) -> np.ndarray:
        """Weights (V,) on the most central vertices, summing to one."""
        distances = self.node_distances[self.coarse_nodes]
        remoteness = np.minimum(distances, distances[np.isfinite(distances)].max()).mean(0)
        weights = np.maximum(np.quantile(remoteness, CORE_SHARE) - remoteness, 1e-9)
        return (weights / weights.sum()).astype(np.float32)

    @cached_property
    def legs(self) -> np.ndarray:
        """Marks the vertices (V,) in the lower half of the height."""
        height = self.vertices[:, 2]
        return height < (height.min() + height.max()) / 2
