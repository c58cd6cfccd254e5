"""Step 1: a mesh as registration sees it, whatever its tessellation, units, winding and inner shells."""

from dataclasses import dataclass

import numpy as np

from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import InputError
from dilo_backend.geometry.surface import area_vectors, corner_matrix, exposure, sample_surface, unit

# About 6 mm apart on a person: fine enough to tell a palm from the back of the hand.
SAMPLES = 40_000
# Seen from one or two directions out of all, as through a gap, is not yet outside.
MIN_EXPOSURE = 0.12
# A finger is seen about equally from both sides. Only a clear majority overrules the file's winding.
FLIP_MAJORITY = 2.0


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


def prepare(mesh: Mesh) -> Surface:
    vertices = mesh.vertices.astype(np.float64)
    vectors = area_vectors(vertices, mesh.faces)
    area = float(np.linalg.norm(vectors, axis=1).sum())
    if area == 0:
        raise InputError(f"{mesh.name} has no surface: all its faces have zero area")
    triangles, barycentric = sample_surface(vertices, mesh.faces, SAMPLES)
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
