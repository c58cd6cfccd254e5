"""PLY geometry: polygons and triangle strips."""

from pathlib import Path

import numpy as np

from blender_addon.shared.formats.ply import PLY_LENGTH, ply_tables
from dilo_backend.data.formats.polygons import Geometry, fans, strips


def read_ply(path: Path) -> Geometry:
    tables = ply_tables(path)
    points = np.stack([tables["vertex"][axis] for axis in "xyz"], 1) if "vertex" in tables else np.zeros((0, 3))
    triangles = [np.zeros((0, 3), int)]
    if "face" in tables:
        triangles.append(fans(*_corner_lists(tables["face"])))
    if "tristrips" in tables:
        triangles.append(_strip_triangles(*_corner_lists(tables["tristrips"])))
    return points, np.vstack(triangles)


def _corner_lists(table: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertex indices of all rows, and each row's count of them."""
    name = "vertex_index" if "vertex_index" in table else "vertex_indices"
    return table[name], table[name + PLY_LENGTH]


def _strip_triangles(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A strip ends with its row, or at the index -1."""
    strip = np.repeat(np.arange(len(sizes)), sizes.astype(int)) + np.cumsum(corners < 0)
    return strips(corners[corners >= 0], np.bincount(strip[corners >= 0]))
