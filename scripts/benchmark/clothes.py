"""Clothes as loose pieces around a body that stands with Z up, faces -Y, and holds its arms clear of its sides.

Lengths are shares of the body's height.
"""

import numpy as np

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.surface import point_normals

COLUMNS, ROWS = 48, 20


def shell(body: Mesh, covered: np.ndarray, gap: float) -> Mesh:
    """Return a tight garment: a copy of the `covered` vertices (V,), some way further out."""
    used, faces = np.unique(body.faces[covered[body.faces].all(1)], return_inverse=True)
    offsets = gap * np.ptp(body.vertices[:, 2]) * point_normals(body.vertices, body.faces)
    return Mesh((body.vertices + offsets)[used], faces)


def hanging(body: Mesh, covered: np.ndarray, top: float, hem: float, flare: float, degrees: float = 360) -> Mesh:
    """Return a sheet that falls over the `covered` vertices (V,), and spans some degrees around their back."""
    height, points = np.ptp(body.vertices[:, 2]), body.vertices[covered]
    levels = body.vertices[:, 2].min() + height * np.linspace(top, hem, ROWS)
    points = points[(points[:, 2] < levels[0] + 0.01 * height) & (points[:, 2] > levels[-1])]
    middle = points[points[:, 2] > levels[2], :2].mean(0)
    angles = np.radians(degrees) * (np.arange(COLUMNS + 1) / COLUMNS - 0.5)
    ways = np.stack([-np.sin(angles), np.cos(angles)], 1)
    # Each row is the convex hull of all that is above it, as seen from its middle.
    above = (points[:, 2] > levels[:, None] - 0.03 * height)[..., None]
    supports = np.where(above, (points[:, :2] - middle) @ ways.T, 0).max(1)
    radii = (supports[:, None] / (ways @ ways.T).clip(1e-3)).min(2) + height * np.linspace(0.006, flare, ROWS)[:, None]
    grid = np.dstack([middle + radii[..., None] * ways, levels[:, None].repeat(COLUMNS + 1, 1)])
    numbers = np.arange(grid.size // 3).reshape(ROWS, -1)
    a, b, c, d = numbers[:-1, :-1], numbers[1:, :-1], numbers[1:, 1:], numbers[:-1, 1:]
    return Mesh(grid.reshape(-1, 3).astype(np.float32), np.stack([a, b, c, a, c, d], 2).reshape(-1, 3))


def outfits(body: Mesh) -> dict[str, list[Mesh]]:
    """Return the garments of a few outfits."""
    x, _, z = ((body.vertices - (0, 0, body.vertices[:, 2].min())) / np.ptp(body.vertices[:, 2])).T
    trunk, legs = np.abs(x) < 0.115, (np.abs(x) < 0.17) & (z < 0.62)
    shirt = shell(body, (z > 0.55) & (z < 0.83) & (np.abs(x) < 0.24), 0.009)
    return {
        "suit": [shirt, shell(body, legs & (z > 0.08), 0.004), shell(body, z < 0.12, 0.009)],
        "skirt": [hanging(body, legs, 0.61, 0.3, 0.05)],
        "gown": [hanging(body, legs, 0.61, 0.08, 0.08)],
        "cape": [hanging(body, trunk, 0.82, 0.25, 0.09, 150)],
    }


def joined(*pieces: Mesh) -> Mesh:
    starts = np.cumsum([0, *(len(each.vertices) for each in pieces)])
    faces = np.vstack([each.faces + start for each, start in zip(pieces, starts, strict=False)])
    return Mesh(np.vstack([each.vertices for each in pieces]).astype(np.float32), faces)
