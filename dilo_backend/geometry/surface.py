"""Points and normals on a triangle soup."""

import numpy as np
from scipy import sparse

from dilo_backend.geometry.fields import lengths

# The triangles whose corners fit in the cache together.
CACHED_FACES = 8192


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each triangle's normal times its area (F, 3)."""
    areas = np.empty(faces.shape, np.result_type(vertices, np.float32))
    for start in range(0, len(faces), CACHED_FACES):
        first, second, third = vertices.take(faces[start : start + CACHED_FACES].T, 0)
        areas[start : start + CACHED_FACES] = np.cross(second - first, third - first) / 2
    return areas


def face_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return lengths(area_vectors(vertices, faces))


def vertex_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return np.bincount(faces.ravel(), np.repeat(face_areas(vertices, faces), 3) / 3, len(vertices))


def point_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return unit(corner_matrix(faces, np.ones(faces.shape), len(vertices)).T @ area_vectors(vertices, faces))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def corner_matrix(faces: np.ndarray, weights: np.ndarray, vertex_count: int) -> sparse.csr_array:
    """The matrix (F, V) that mixes each triangle's three corners by `weights` (F, 3)."""
    starts = np.arange(0, faces.size + 1, 3)
    return sparse.csr_array((weights.ravel(), faces.ravel(), starts), shape=(len(faces), vertex_count))


def sample_surface(areas: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Triangles (count,) and barycentric weights (count, 3) of points spread by `areas` (F,), in a fixed shuffle."""
    rng = np.random.default_rng(0)
    total = np.cumsum(areas, dtype=np.float64)
    triangles = np.searchsorted(total, (rng.permutation(count) + 0.5) / count * total[-1])
    return triangles, rng.dirichlet(np.ones(3), count).astype(np.float32)


def closest_weights(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Barycentric weights (P, 3) of the place in each triangle (P, 3, 3) that is closest to its point (P, 3)."""
    sides, offsets = np.roll(corners, -1, 1) - corners, points[:, None] - corners
    normal = np.cross(sides[:, 0], sides[:, 1])
    inner = np.roll(np.einsum("pkc,pc->pk", np.cross(sides, offsets), normal), -1, 1)
    along = (np.einsum("pkc,pkc->pk", offsets, sides) / (np.square(sides).sum(2) + 1e-30)).clip(0, 1)
    side = np.square(offsets - along[..., None] * sides).sum(2).argmin(1)
    share, picks = np.take_along_axis(along, side[:, None], 1), np.eye(3, dtype=corners.dtype)
    on_side = (1 - share) * picks[side] + share * picks[(side + 1) % 3]
    return np.where((inner > 0).all(1, keepdims=True), inner / np.maximum(inner.sum(1, keepdims=True), 1e-30), on_side)
