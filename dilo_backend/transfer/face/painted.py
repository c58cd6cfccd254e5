"""An eye that is only painted on has no lids. It shuts by folding all of its paint into a line."""

import numpy as np
from scipy.ndimage import map_coordinates

from dilo_backend.geometry.fields import closest, ramp
from dilo_backend.geometry.raster import rasterise
from dilo_backend.registration.face.anatomy import Kind, Opening
from dilo_backend.transfer.face.chart import Chart
from dilo_backend.transfer.face.contact import SHUT

# The image's side, in pixels and in the eye's widths or heights.
PIXELS, MARGIN = 96, 3.0
# The line lies this share of the way up the eye, and this share of the height is left for it to show as lashes.
LINE, LASHES = 0.25, 0.012
# In the eye's heights: how deep the front of the skin is, and how far above the eye lashes may be painted.
FRONT, ABOVE = 0.3, 0.15
# Between these distances from the lids' edges, on the average head, the skin is left out of a blink.
STILL = (34.0, 22.0)


class PaintedEye:
    """`own` are the vertices of every triangle that has some of the eye on it, and `shut` their moves to the line."""

    def __init__(self, head: Chart, opening: Opening) -> None:
        outline, faces = head.face.style.styled(opening.edges.reshape(-1, 3)), head.faces_of(Kind.SKIN)
        height, scale = np.ptp(outline[:, 2]), PIXELS / MARGIN / np.ptp(outline[:, ::2], axis=0).max()
        origin = outline.mean(0) - PIXELS / 2 / scale

        def within(x: np.ndarray, z: np.ndarray) -> np.ndarray:
            (left, _, bottom), (right, _, top) = outline.min(0), outline.max(0)
            return (left < x) & (x < right) & (bottom < z) & (z < top + ABOVE * height)

        depths, seen = rasterise((head.vertices - origin) * scale, faces, PIXELS)
        depths = np.where(seen < 0, PIXELS / 2, depths) / scale + origin[1]

        def surface(points: np.ndarray) -> np.ndarray:
            return map_coordinates(depths, ((points - origin) * scale).T[::2], order=1, mode="nearest")

        columns, rows = np.indices(seen.shape) / scale + origin[::2, None, None]
        # A dense mesh has triangles that fall between the pixels, and a coarse one triangles that span the eye.
        x, y, z = head.vertices.T
        marked = within(x, z) & (y < surface(head.vertices) + FRONT * height) & head.having(Kind.SKIN)
        painted = marked[faces].any(1)
        painted[seen[within(columns, rows) & (seen >= 0)]] = True
        self.own = np.unique(faces[painted])

        shut, line = head.vertices[self.own], outline[:, 2].min() + LINE * height
        shut[:, 2] = line + LASHES * (shut[:, 2] - line)
        shut[:, 1] = surface(shut)
        self.shut = shut - head.vertices[self.own]
        self.stillness = ramp(closest(head.places, opening.edges.reshape(-1, 3))[0], *STILL).astype(np.float32)

    def hold(self, moves: np.ndarray, closure: np.ndarray) -> None:
        """Take the lids' own motion out of the head's `moves` (T, W, 3), as far as the source's close (T,).

        At this size it would drag a painted brow down, and the hair that grows nearby.
        """
        moves *= 1 - _shares(closure) * self.stillness[:, None]

    def fold(self, moves: np.ndarray, closure: np.ndarray) -> None:
        """Fold the eye in the moves, likewise. The triangles around the eye become its lids."""
        moves[:, self.own] += _shares(closure) * (self.shut - moves[:, self.own])


def _shares(closure: np.ndarray) -> np.ndarray:
    return (closure / SHUT[1]).clip(0, 1)[:, None, None]
