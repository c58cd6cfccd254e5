"""Points and normals on a triangle soup, and which of them can be seen from outside."""

import numpy as np
import torch
from scipy import sparse

from dilo_backend.geometry.fields import lengths

# Enough views to see into armpits and between legs.
VIEWS = 40
# With this many points to a pixel of surface, a depth image has next to no holes.
POINTS_PER_PIXEL = 5
# A point counts as seen within this many pixels of the nearest depth, which allows for slanted surface.
DEPTH_SLACK = 1.5
# Grazing views cannot tell the two sides of a surface apart.
MIN_FACING = 0.4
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


def exposure(points: np.ndarray, normals: np.ndarray, area: float) -> np.ndarray:
    """How openly (2, P) a surface's even samples are seen from their front and from their back, up to about 1."""
    pixel = np.sqrt(area * POINTS_PER_PIXEL / len(points))
    cloud, directions = (
        torch.from_numpy(each).float().T.contiguous() for each in ((points - points.mean(0)) / pixel, normals)
    )
    score = torch.zeros(2, len(points))
    for towards in _even_directions(VIEWS):
        across = unit(np.cross(towards, (1.0, 0, 0)))
        axes = torch.from_numpy(np.stack([across, np.cross(towards, across), towards])).float()
        image = axes @ cloud
        column, row = (image[:2] - image[:2].amin(1, keepdim=True)).long()
        cell = row * (column.max() + 1) + column
        nearest = torch.full((int(cell.max()) + 1,), -torch.inf).scatter_reduce(0, cell, image[2], "amax")
        facing = axes[2] @ directions
        facing *= (facing.abs() > MIN_FACING) & (image[2] > nearest[cell] - DEPTH_SLACK)
        score += torch.stack([facing, -facing]).clamp_min(0)
    # An unobstructed point's cosines average a quarter over the sphere.
    return (score * 4 / VIEWS).numpy()


def _even_directions(count: int) -> np.ndarray:
    """A Fibonacci spiral (count, 3) on the unit sphere."""
    height = 1 - (2 * np.arange(count) + 1) / count
    angle = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), height], 1)
