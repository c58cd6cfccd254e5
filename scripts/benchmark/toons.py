"""Stylised heads that are made in other ways than those that the face finder was trained on. Lengths are metres."""

import numpy as np
import trimesh
from scipy.spatial import Delaunay

from dilo_backend.geometry.fields import lengths, ramp
from scripts.benchmark.heads import Person

# The X and Z of the landmarks that a user would mark on `anime`.
ANIME_LANDMARKS = np.array(
    [(side * x, z) for side in (1, -1) for x, z in ((0.018, -0.005), (0.037, 0.012), (0.056, -0.005), (0.037, -0.022))]
    + [(0, -0.04), (0.013, -0.066), (-0.013, -0.066), (0, -0.095)]
)


def doll(head: Person) -> Person:
    """Return a head with high, wide eyes over a small, flat lower face. Its true actions are warped with it."""
    centre = (head.vertices[head.eyeball("Left")].mean(0) + head.vertices[head.eyeball("Right")].mean(0)) / 2

    def warped(points: np.ndarray) -> np.ndarray:
        x, y, z = (points - centre).T
        x = x * (1.25 - 0.5 * ramp(z, -0.01, -0.09) * ramp(y, 0.09, 0.03))
        y = np.where(y < -0.015, -0.015 + 0.03 * np.tanh((y + 0.015) / 0.06), y)
        z = np.where(z < 0, 0.65, 1) * z + 0.016 * np.tanh(z / 0.013)
        return (np.stack([x, y, z], 1) + centre).astype(np.float32)

    rest = warped(head.vertices)
    return Person(rest, head.faces, {name: warped(head.vertices + each) - rest for name, each in head.actions.items()})


def anime(modelled: bool = True) -> Person:
    """Return an egg with holes over flat eyes and irises, a slit over two rows of teeth, and a point of a nose.

    Unless `modelled` it is unbroken, as a painted face is. The actions only mark the eyes and the lower teeth.
    """

    def on_skin(x: np.ndarray, z: np.ndarray, under: float = 0) -> np.ndarray:
        depth = 0.085 * np.sqrt((1 - np.square(x / _width(z)) - np.square(z / 0.11)).clip(0))
        return np.stack([x, under - depth - 0.008 * ramp(np.hypot(x, z + 0.04), 0.012, 0), z], 1)

    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    ring = np.stack([np.cos(angles), np.sin(angles)], 1)
    holes = [((0.037, -0.005), (0.019, 0.017)), ((-0.037, -0.005), (0.019, 0.017)), ((0, -0.066), (0.013, 0.0004))]
    rim = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    outline = np.stack([_width(0.11 * np.sin(rim)) * np.cos(rim), 0.11 * np.sin(rim)], 1)
    grid = np.stack(np.meshgrid(*[np.linspace(-0.11, 0.11, 25)] * 2), -1).reshape(-1, 2)
    grid = grid[np.square(grid[:, 0] / _width(grid[:, 1])) + np.square(grid[:, 1] / 0.11) < 0.93]
    for middle, radii in holes:
        grid = grid[lengths((grid - middle) / np.add(radii, 0.011)) > 1]
    loops = [middle + ring * np.add(radii, more) for middle, radii in holes for more in (0, 0.003, 0.007)]
    flat = np.vstack(
        [outline, grid, *loops, *([] if modelled else [middle + ring[::2] * radii / 2 for middle, radii in holes[:2]])]
    )
    faces = Delaunay(flat).simplices
    for middle, radii in holes if modelled else ():
        faces = faces[lengths((flat[faces].mean(1) - middle) / radii) > 1]
    back = Delaunay(np.vstack([outline, grid])).simplices[:, ::-1]
    behind = on_skin(*grid.T) * (1, -1, 1)
    behind[:, 1] = np.minimum(behind[:, 1], 0.085)
    back = np.where(back < len(outline), back, back - len(outline) + len(flat))
    pieces = [(np.vstack([on_skin(*flat.T), behind]), np.vstack([faces, back]), "")]

    for (middle, radii), side in zip(holes if modelled else (), ("Left", "Right"), strict=False):
        for size, under in ((np.multiply(radii, 1.25), 0.003), ((0.009, 0.013), 0.002)):
            disc = middle + np.vstack([[(0, 0)], ring * size / 3, ring * size * 2 / 3, ring * size])
            pieces.append((on_skin(disc[:, 0], disc[:, 1], under), Delaunay(disc).simplices, f"eyeLookIn{side}"))
    for height, name in ((-0.0625, ""), (-0.0695, "jawOpen")) if modelled else ():
        row = trimesh.creation.box((0.024, 0.012, 0.006)).subdivide()
        pieces.append((row.vertices + np.array([0, -0.048, height]), row.faces, name))
    starts = np.cumsum([0, *(len(vertices) for vertices, *_ in pieces)])
    names = np.repeat([name for *_, name in pieces], np.diff(starts))
    return Person(
        np.vstack([vertices for vertices, *_ in pieces], dtype=np.float32),
        np.vstack([faces + start for (_, faces, _), start in zip(pieces, starts, strict=False)]),
        {str(name): np.outer(names == name, (0, 0, 1)) for name in np.unique(names) if name},
    )


def _width(z: np.ndarray) -> np.ndarray:
    return 0.09 * (1 - 0.3 * ramp(z, 0, -0.11))
