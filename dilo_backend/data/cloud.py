"""A rough surface through a point cloud, for the steps that measure along a surface or look at it from outside."""

import numpy as np
from scipy.spatial import Delaunay, KDTree, QhullError

from dilo_backend.errors import InputError
from dilo_backend.geometry.graph import edge_lengths
from dilo_backend.geometry.surface import unit

# A triangle's smallest sphere must be empty this far out, which allows for rounding.
EMPTY_SHARE = 0.999
# A sphere that reaches further than a corner's this many neighbours spans a limb or a gap.
NEIGHBOURS = 12
# A triangle steeper than this to the planes of its corners' neighbours cuts through a limb.
MIN_COSINE = 0.6
# Skin stretches less than this between poses. An edge that does joins parts that merely touch.
MAX_STRETCH = 3.0


def surface_through(poses: np.ndarray, name: str) -> np.ndarray:
    """Return unoriented triangles (F, 3) through a point cloud, given in several poses (T, V, 3) of one size.

    They are the first pose's small Delaunay triangles whose smallest spheres are empty (Gabriel's condition).
    """
    points, distinct = np.unique(poses[0] - poses[0].mean(0, dtype=float), axis=0, return_index=True)
    try:
        cells = np.sort(Delaunay(points).simplices)
    except QhullError as problem:
        raise InputError(f"{name} has too few points, or all in one plane, to outline a shape") from problem
    faces = np.unique(cells[:, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]].reshape(-1, 3), axis=0)
    first, second = (points[faces[:, corner]] - points[faces[:, 0]] for corner in (1, 2))
    normal = np.cross(first, second)
    to_centre = np.cross(_squares(first) * second - _squares(second) * first, normal) / (2 * _squares(normal) + 1e-300)
    radius, tree = np.linalg.norm(to_centre, axis=1), KDTree(points)
    distances, near = map(np.asarray, tree.query(points, min(NEIGHBOURS, len(points))))
    patches = points[near] - points[near].mean(1, keepdims=True)
    across = np.linalg.svd(patches, full_matrices=False)[2][:, -1]
    level = np.abs(np.einsum("fkc,fc->fk", across[faces], unit(normal))).mean(1) > MIN_COSINE
    kept = level & (radius < distances[faces, -1].max(1))
    faces, to_centre, radius = faces[kept], to_centre[kept], radius[kept]
    faces = distinct[faces[tree.query(points[faces[:, 0]] + to_centre)[0] > EMPTY_SHARE * radius]]
    lengths = edge_lengths(poses, faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)).reshape(len(poses), -1, 3).sum(2)
    return faces[lengths.max(0) < MAX_STRETCH * lengths[0]]


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.square(vectors).sum(1, keepdims=True)
