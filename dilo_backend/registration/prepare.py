"""Step 1: a mesh as registration sees it, whatever its tessellation, units, winding and inner shells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.surface import area_vectors, corner_matrix, sample_surface, unit
from dilo_backend.geometry.visibility import exposure

# About 6 mm apart on a person: fine enough to tell a palm from the back of the hand.
SAMPLES = 40_000
# Seen from one or two directions out of all, as through a gap, is not yet outside.
MIN_EXPOSURE = 0.12
# A finger is seen about equally from both sides. Only a clear majority overrules the file's winding.
FLIP_MAJORITY = 2.0
# 10 mm of a person. With clusters of this size, a million vertices cost little more than 20,000.
CELL = 0.008


@dataclass(frozen=True, eq=False)
class Surface:
    """Even samples of a mesh's outside, with outward normals, centred and scaled to an area of one.

    The samples are shuffled, so any prefix is even too. Each lies in one of the mesh's `triangles`, at the
    `barycentric` weights.
    """

    mesh: Mesh
    centre: np.ndarray
    size: float
    points: np.ndarray
    normals: np.ndarray
    triangles: np.ndarray
    barycentric: np.ndarray

    def normalised(self, vertices: np.ndarray) -> np.ndarray:
        return (vertices - self.centre) / self.size

    @cached_property
    def outward_votes(self) -> np.ndarray:
        """How many more of each triangle's samples (F,) found it wound outwards than inwards."""
        wound = area_vectors(self.normalised(self.mesh.vertices), self.mesh.faces[self.triangles])
        return np.bincount(self.triangles, np.sign((wound * self.normals).sum(1)), len(self.mesh.faces))

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.normalised(self.mesh.vertices), self.mesh.faces, CELL)

    @cached_property
    def at_samples(self) -> sparse.csr_array:
        """Reads the clusters' values at the samples."""
        clusters = self.clusters
        return corner_matrix(clusters.labels[clusters.faces[self.triangles]], self.barycentric, clusters.count)


def prepare(mesh: Mesh) -> Surface:
    mesh.check_surface()
    vertices = mesh.vertices.astype(np.float64)
    vectors = area_vectors(vertices, mesh.faces)
    areas = lengths(vectors)
    area = float(areas.sum())
    triangles, barycentric = sample_surface(areas, SAMPLES)
    points = corner_matrix(mesh.faces[triangles], barycentric, len(vertices)) @ vertices
    normals = unit(vectors[triangles])
    front, back = exposure(points, normals, area)
    if back.sum() > front.sum():
        normals, front, back = -normals, back, front
    normals[back > FLIP_MAJORITY * front] *= -1
    outer = np.maximum(front, back) > MIN_EXPOSURE
    centre, size = points[outer].mean(0), float(np.sqrt(area * outer.mean()))
    return Surface(
        mesh,
        centre.astype(np.float32),
        size,
        ((points[outer] - centre) / size).astype(np.float32),
        normals[outer].astype(np.float32),
        triangles[outer],
        barycentric[outer],
    )
