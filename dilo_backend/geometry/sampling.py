"""Oriented samples of a triangle soup, whatever its winding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dilo_backend.geometry.fields import closest, lengths
from dilo_backend.geometry.shell.visibility import exposure
from dilo_backend.geometry.surface import area_vectors, corner_matrix, sample_surface, unit

# About 6 mm apart on a person: fine enough to tell a palm from the back of the hand.
SAMPLES = 40_000
# Seen from one or two directions out of all, as through a gap, is not yet outside.
MIN_EXPOSURE = 0.12
# A finger is seen about equally from both sides. Only a clear majority overrules the file's winding.
FLIP_MAJORITY = 2.0
# A binding network sees this share of what is hidden: enough for legs under a robe, too little for teeth to matter.
HIDDEN_SHARE = 0.35


@dataclass(frozen=True, eq=False)
class Samples:
    """Points (S, 3) with outward normals, in a shuffled order. Each lies in a triangle at its barycentric weights.

    `is_outer` (S,) marks those that can be seen, and `is_flipped` (S,) those whose triangle is wound inwards.
    """

    points: np.ndarray
    normals: np.ndarray
    triangles: np.ndarray
    barycentric: np.ndarray
    is_outer: np.ndarray
    is_flipped: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "Samples":
        return Samples(*(values[index] for values in vars(self).values()))

    @staticmethod
    def joined(several: Sequence["Samples"]) -> "Samples":
        return Samples(*map(np.concatenate, zip(*(vars(each).values() for each in several), strict=True)))

    def reader(self, faces: np.ndarray, vertex_count: int) -> sparse.csr_array:
        """Return the matrix (S, V) that reads the samples' places from the vertices of any pose of the mesh."""
        return corner_matrix(faces[self.triangles], self.barycentric, vertex_count)

    def resampled(self, vertices: np.ndarray, faces: np.ndarray, density: np.ndarray, count: int) -> "Samples":
        """Return other samples of the same mesh, at a relative `density` (F,), oriented like their nearest of these."""
        used = np.flatnonzero(density)
        vectors = area_vectors(vertices, faces[used])
        picks, barycentric = sample_surface(lengths(vectors) * density[used], count)
        points = corner_matrix(faces[used[picks]], barycentric, len(vertices)) @ vertices
        near = self[closest(points, self.points)[1]]
        normals = unit(vectors[picks]) * np.where(near.is_flipped, -1, 1)[:, None]
        return Samples(
            points.astype(self.points.dtype),
            normals.astype(self.normals.dtype),
            used[picks],
            barycentric,
            near.is_outer,
            near.is_flipped,
        )


def oriented_samples(vertices: np.ndarray, faces: np.ndarray) -> Samples:
    """Return even samples of a mesh, with each normal turned to the side from which it is seen more."""
    vectors = area_vectors(vertices, faces)
    areas = lengths(vectors)
    triangles, barycentric = sample_surface(areas, SAMPLES)
    points = corner_matrix(faces[triangles], barycentric, len(vertices)) @ vertices
    normals = unit(vectors[triangles])
    front, back = exposure(points, normals, float(areas.sum()))
    inside_out = back.sum() > front.sum()
    is_flipped = front <= FLIP_MAJORITY * back if inside_out else back > FLIP_MAJORITY * front
    normals[is_flipped] *= -1
    return Samples(points, normals, triangles, barycentric, np.maximum(front, back) > MIN_EXPOSURE, is_flipped)
