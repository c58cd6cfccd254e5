"""An eye as it is seen from the front. Whatever its shape, lids pass before it, and hide all of it when they shut."""

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter1d, map_coordinates, maximum_filter1d

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.graph import edge_lengths, unique_edges
from dilo_backend.geometry.raster import rasterise
from dilo_backend.registration.face.anatomy import Kind
from dilo_backend.transfer.face.chart import Chart

# The image's side, in pixels and in sizes of the eye. Lengths here are in those pixels, of about half a millimetre.
PIXELS, MARGIN = 128, 1.8
# A lid keeps this far off the eye, unless it was closer at rest. Skin deeper than the second lines the socket.
CLEARANCE, LINING = 2.0, 10.0
# A lid is drawn down over what still shows this often, and by this much more.
SEALINGS, OVERLAP = 3, 1.0
# Skin that would leave more than this share of an eye showing, when drawn over it, is no lid.
UNCOVERED = 0.25


class Front:
    """Depth images of an `eye` and its `opening`, and the `own` skin vertices around it, at `rest` in pixels."""

    def __init__(self, head: Chart, kind: Kind) -> None:
        points = head.vertices[head.having(kind)]
        low, high = points.min(0), points.max(0)
        self.scale = np.float32(PIXELS / MARGIN / max((high - low)[::2].max(), 1))
        self.origin = (low + high) / 2 - np.float32(PIXELS / 2) / self.scale
        pixels, faces = (head.vertices - self.origin) * self.scale, head.faces_of(Kind.SKIN)
        corners = pixels[faces]
        faces = faces[
            ((corners.max(1) > 0) & (corners.min(1) < PIXELS))[:, ::2].all(1) & (corners.min(1)[:, 1] < PIXELS)
        ]
        self.own, numbers = np.unique(faces, return_inverse=True)
        self.faces, self.rest = numbers.reshape(-1, 3), pixels[self.own]
        self.eye, skin = rasterise(pixels, head.faces_of(kind), PIXELS)[0], rasterise(self.rest, self.faces, PIXELS)[0]
        self.opening = self.eye < skin

        heights = self._above_eye(self.rest)
        columns, _, rows = self.rest.round().astype(int).clip(0, PIXELS - 1).T
        self.is_outer = (heights > -CLEARANCE / 2) & (self.rest[:, 1] < skin[columns, rows] + LINING)
        self.is_outer |= self.rest[:, 1] < np.minimum(skin, self.eye)[columns, rows] + CLEARANCE
        self.wanted = np.minimum(heights, CLEARANCE)
        self.outer_faces = self.faces[self.is_outer[self.faces].all(1)]
        self.has_lids = (
            head.stretch is None or self._showing(self._sealed(self.rest)).sum() <= UNCOVERED * self.opening.sum()
        )

    def points(self, chosen: np.ndarray) -> np.ndarray:
        """Return the eye's points (P, 3), in the face's space, at the `chosen` pixels."""
        columns, rows = np.nonzero(chosen)
        return np.stack([columns, self.eye[chosen], rows], 1) / self.scale + self.origin

    def hidden(self, moves: np.ndarray) -> np.ndarray:
        """Return the share (T,) of the opening that the lids hide under `moves` (T, W, 3)."""
        own, shares = moves.take(self.own, 1) * self.scale, np.zeros(len(moves))
        for frame in self._stirring(own) if self.opening.any() else ():
            shares[frame] = 1 - self._showing(self.rest + own[frame]).sum() / self.opening.sum()
        return shares

    def cover(self, moves: np.ndarray, shut: np.ndarray) -> None:
        """Lift the lids in `moves` (T, W, 3) clear of the eye, and seal them as far as they are `shut` (T,)."""
        own = moves.take(self.own, 1) * self.scale
        for frame in self._stirring(own):
            posed = self._lifted(self.rest + own[frame])
            sealed = self._sealed(posed) if shut[frame] else posed
            moves[frame, self.own] += (posed + shut[frame] * (sealed - posed) - (self.rest + own[frame])) / self.scale

    def _stirring(self, own: np.ndarray) -> np.ndarray:
        """The frames in which the outer skin moves."""
        return np.flatnonzero((lengths(own) * self.is_outer).max(1, initial=0) > CLEARANCE / 4)

    def _above_eye(self, points: np.ndarray) -> np.ndarray:
        """How far points (P, 3) lie before the eye. Beside it there is nothing to stay clear of."""
        return map_coordinates(np.minimum(self.eye, 2 * PIXELS), points.T[::2], order=1, mode="nearest") - points[:, 1]

    def _lifted(self, posed: np.ndarray) -> np.ndarray:
        """With the skin that has moved brought forwards, until neither its vertices nor its triangles cut the eye."""
        posed, moved = posed.copy(), lengths(posed - self.rest)
        posed[:, 1] -= self.is_outer * (self.wanted - self._above_eye(posed)).clip(0, 2 * moved)
        depths, triangles = rasterise(posed, self.outer_faces, PIXELS)
        cut = (triangles >= 0) & (self.eye < depths + CLEARANCE / 4) & self.opening
        lifts = np.zeros(len(posed), np.float32)
        np.maximum.at(lifts, self.outer_faces[triangles[cut]], (depths[cut] - self.eye[cut] + CLEARANCE / 2)[:, None])
        posed[:, 1] -= np.minimum(lifts, 2 * moved)
        return posed

    def _showing(self, posed: np.ndarray) -> np.ndarray:
        return (self.eye < rasterise(posed, self.faces, PIXELS)[0]) & self.opening

    def _sealed(self, posed: np.ndarray) -> np.ndarray:
        for _ in range(SEALINGS):
            if not (gaps := self._showing(posed).sum(1)).any():
                break
            posed = self._lifted(self._drawn_down(posed, gaps))
        return posed

    def _drawn_down(self, posed: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """With the upper lid lowered, in each column, by the `gaps` (PIXELS,) that still show of the eye."""
        open_columns, (x, _, z) = np.flatnonzero(self.opening.any(1)), self.rest.T
        rows = np.where(self.opening[open_columns], np.arange(PIXELS), np.nan)
        top, bottom = (np.interp(x, open_columns, end(rows, 1)) for end in (np.nanmax, np.nanmin))
        away = map_coordinates(distance_transform_edt(~self.opening), [x, z], order=1, mode="nearest")
        # A coarse lid has few vertices, so a gap is felt an edge further.
        edges = unique_edges(self.faces[(away < LINING)[self.faces].any(1)])
        reach = int(np.median(edge_lengths(self.rest, edges))) + 1 if len(edges) else 1
        drops = gaussian_filter1d(maximum_filter1d(gaps + OVERLAP * (gaps > 0), 2 * reach + 1), reach / 2)
        weights = ramp(z - (top + bottom) / 2, -0.5, 0.5) * ramp(away, PIXELS / 5, LINING / 2)
        return posed - np.outer(weights * np.interp(x, np.arange(PIXELS), drops), (0, 0, 1)).astype(np.float32)
