"""A mesh as registration sees it, whatever its tessellation, units, winding and inner shells."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.bones.skinning import strongest, strongest_entries, weight_matrix
from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.sampling import Samples, oriented_samples
from dilo_backend.geometry.surface import corner_matrix, face_areas

# 10 mm of a person. With clusters of this size, a million vertices cost little more than 20,000.
CELL = 0.008
# Vertices whose strongest weights are chosen at one time.
BLOCK = 20_000


@dataclass(frozen=True, eq=False)
class Surface:
    """Even `samples` of a mesh, centred and scaled so that its outside has an area of one.

    `points`, `normals`, `triangles` and `barycentric` are those of the samples that can be seen from outside.
    """

    mesh: Mesh
    centre: np.ndarray
    size: float
    samples: Samples
    points: np.ndarray
    normals: np.ndarray
    triangles: np.ndarray
    barycentric: np.ndarray

    def normalised(self, vertices: np.ndarray) -> np.ndarray:
        return (vertices - self.centre) / self.size

    @cached_property
    def outward_votes(self) -> np.ndarray:
        """How many more of each triangle's samples (F,) found it wound outwards than inwards."""
        return np.bincount(self.triangles, 1 - 2 * self.samples.is_flipped[self.samples.is_outer], len(self.mesh.faces))

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.normalised(self.mesh.vertices), self.mesh.faces, CELL)

    @cached_property
    def at_samples(self) -> sparse.csr_array:
        """The matrix that reads the clusters' values at the outer samples."""
        return self.cluster_reader(self.samples[self.samples.is_outer])

    def cluster_reader(self, samples: Samples) -> sparse.csr_array:
        """Return the matrix (S, C) that reads the clusters' values at any samples of the mesh."""
        clusters = self.clusters
        return corner_matrix(clusters.labels[clusters.faces[samples.triangles]], samples.barycentric, clusters.count)

    def vertex_weights(self, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each vertex's `count` strongest parts and their weights (W, count), from the clusters' (C, K).

        Coincident vertices get the same, so seams hold.
        """
        kept, blend = weight_matrix(*strongest(weights, count), weights.shape[1]), self.clusters.interpolation
        blocks = [strongest_entries(blend[at : at + BLOCK] @ kept, count) for at in range(0, blend.shape[0], BLOCK)]
        parts, shares = (np.concatenate(each)[self.clusters.twin] for each in zip(*blocks, strict=True))
        return parts, shares


def prepare(mesh: Mesh) -> Surface:
    mesh.check_surface()
    vertices = mesh.vertices.astype(np.float64)
    samples = oriented_samples(vertices, mesh.faces)
    centre = samples.points[samples.is_outer].mean(0)
    size = float(np.sqrt(face_areas(vertices, mesh.faces).sum() * samples.is_outer.mean()))
    points, normals = (each.astype(np.float32) for each in ((samples.points - centre) / size, samples.normals))
    samples = replace(samples, points=points, normals=normals)
    outer = samples[samples.is_outer]
    return Surface(
        mesh, centre.astype(np.float32), size, samples, outer.points, outer.normals, outer.triangles, outer.barycentric
    )
