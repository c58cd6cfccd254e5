"""A round eye turns rigidly about its own centre. A flat one slides along its own surface."""

from functools import cached_property

import numpy as np
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation

from dilo_backend.geometry.fields import closest, lengths, ramp
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.geometry.surface import vertex_areas
from dilo_backend.registration.face.anatomy import Kind
from dilo_backend.transfer.face.chart import Chart
from dilo_backend.transfer.face.contact import SHUT
from dilo_backend.transfer.face.front import Front

# From the centre of a plain face's eye to its pupil.
PUPIL = np.array([0, -15, 0], np.float32)
# A flat eye has no centre of its own, and gets the model's. A ball's own outweighs that by far.
MODEL_CENTRE_WEIGHT = 0.3
# A ball's front keeps to a sphere within this share of its radius, which is less than the factor times its width.
ROUND, FLAT = 0.05, 0.8
# A piece that is wider than this share of the model's eyeball is no iris.
WHITE = 0.7
# An eye without lids, such as a button, shuts by flattening to this share of its height.
SLIT = 0.08
# A white grows by this many times what a lid rises beyond it, so that its slanted edge stays hidden too.
GROWTH = 1.3


class Eye:
    """The `own` vertices of an eye's pieces, and how it looks from the `front`."""

    def __init__(self, head: Chart, kind: Kind) -> None:
        self.head, self.own, self.front = head, np.flatnonzero(head.having(kind)), Front(head, kind)
        self.points = head.vertices[self.own]
        self.weights = vertex_areas(head.vertices, head.faces_of(kind))[self.own] + 1e-9
        usual, seen = head.face.points[head.face.anatomy.kinds == kind], self.front.points(self.front.opening)
        self.usual_width = np.ptp(usual[:, 0])
        self.centre = _centre(self.points, self.weights, (usual.min(0) + usual.max(0)) / 2)
        radii = lengths(seen - self.centre)
        self.is_round = head.stretch is None or not len(seen)
        self.is_round = self.is_round or radii.std() / ROUND < radii.mean() < FLAT * np.ptp(self.points[:, 0])

    def gaze(self, moves: np.ndarray) -> Rigid:
        """Return the eye's motion about the origin, on a plain face, given the head's own moves (T, V, 3)."""
        if self.is_round:
            return Rigid.fitted(self.points, moves.take(self.own, 1), self.weights).moved_to(self.centre, np.zeros(3))
        slides = self.weights @ moves.take(self.own, 1) / self.weights.sum() @ np.linalg.pinv(self._stretch)
        turns = Rotation.from_rotvec(np.cross(PUPIL, slides) / (PUPIL @ PUPIL))
        return Rigid.about(np.zeros(3), turns.as_matrix(), np.zeros(3))

    def move(self, moves: np.ndarray, gaze: Rigid, closure: np.ndarray) -> None:
        """Set the eye's part of the head's `moves` (T, W, 3), and fit to it lids that close by a share (T,)."""
        moves[:, self.own] = self._turned(gaze, moves)
        if self.front.has_lids:
            self.front.cover(moves, ramp(closure, *SHUT))
            return
        heights = self.points[:, 2] + moves[:, self.own, 2]
        moves[:, self.own, 2] -= (1 - SLIT) * closure[:, None] * (heights - heights.mean(1, keepdims=True))

    def _turned(self, gaze: Rigid, skin_moves: np.ndarray) -> np.ndarray:
        if self.is_round:
            return gaze.moved_to(np.zeros(3), self.centre).moves(self.points)
        moves = gaze.moves(PUPIL[None]) @ self._stretch * self._freedom[:, None]
        # A white that ends just behind the lids must grow when they open wide.
        seen, heights = self.front.points(self.front.opening), self.points[:, 2] - self.points[:, 2].mean()
        lids = self.front.own[closest(seen, self.head.vertices[self.front.own])[1]]
        tops = (self.head.vertices[lids, 2] + skin_moves[:, lids, 2]).max(1)
        rise = (tops - max(self.points[:, 2].max(), self.head.vertices[lids, 2].max())).clip(0) * GROWTH
        moves[..., 2] += np.outer(rise, (1 - self._freedom) * ramp(heights, 0, heights.max() / 2 + 1e-3))
        surface = np.linalg.lstsq(_quadratic(seen - self.centre), seen[:, 1])[0]
        arms = self.points - self.centre
        moves[..., 1] = (_quadratic(arms + moves) - _quadratic(arms)) @ surface
        return moves

    @property
    def _stretch(self) -> np.ndarray:
        """An iris travels up no further than sideways, however high its eye is."""
        stretch = np.eye(3)[None] if self.head.stretch is None else self.head.stretch[self.own]
        return np.diag([1, 0, 1]).astype(np.float32) * np.float32(np.median(stretch[:, 0, 0]))

    @cached_property
    def _freedom(self) -> np.ndarray:
        """How far each vertex slides. A white that fills the opening is held at its rim, or gaps would show."""
        clusters, opening = self.head.face.clusters, self.front.opening
        pieces, rim = clusters.pieces[clusters.labels[self.own]], self.front.points(opening ^ binary_erosion(opening))
        freedom = np.ones(len(self.own), np.float32)
        for own in (pieces == each for each in np.unique(pieces) if len(rim)):
            if np.ptp(self.points[own, 0]) > WHITE * self.usual_width:
                (x, z), middle, size = self.points[own, ::2].T, rim.mean(0), np.ptp(rim, axis=0) / 2 + 1e-3
                freedom[own] = ramp(np.hypot((x - middle[0]) / size[0], (z - middle[2]) / size[2]), 1.1, 0.4)
        return freedom


def _quadratic(points: np.ndarray) -> np.ndarray:
    x, z = points[..., 0], points[..., 2]
    return np.stack([np.ones_like(x), x, z, x * x, x * z, z * z], -1)


def _centre(points: np.ndarray, weights: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The centre of the sphere through points (P, 3), by linear least squares."""
    arms, roots = points - usual, np.sqrt(weights / weights.sum())[:, None]
    system = np.vstack([roots * np.hstack([2 * arms, np.ones((len(arms), 1))]), MODEL_CENTRE_WEIGHT * np.eye(3, 4)])
    wanted = np.pad(roots[:, 0] * np.square(arms).sum(1), (0, 3))
    return (usual + np.linalg.lstsq(system, wanted, rcond=None)[0][:3]).astype(np.float32)
