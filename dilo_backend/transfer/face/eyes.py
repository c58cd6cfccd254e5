"""Eyeballs turn rigidly about their own centres, and lids pass over them."""

import numpy as np
from scipy.spatial import KDTree

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.geometry.surface import corner_matrix, face_areas, sample_surface, unit, vertex_areas
from dilo_backend.registration.face.anatomy import Kind
from dilo_backend.transfer.face.chart import Chart

# A flat, painted eye has no centre of its own, and gets the model's. A ball's own outweighs that by far.
MODEL_CENTRE_WEIGHT = 0.3
# A lid keeps this far off the eyeball, unless it was closer at rest.
CLEARANCE = 1.0
# Skin that can come to lie on the eyeball is within this of it.
LID_REACH = 12.0
# The outline of a ball is the farthest of a few samples around each direction.
SAMPLES, AROUND = 6000, 12


class Eyeball:
    def __init__(self, head: Chart, kind: Kind) -> None:
        self.own, faces = np.flatnonzero(head.having(kind)), head.faces_of(kind)
        self.points, self.weights = head.vertices[self.own], vertex_areas(head.vertices, faces)[self.own] + 1e-9
        usual = head.face.points[head.face.anatomy.kinds == kind]
        self.centre = _centre(self.points, self.weights, (usual.min(0) + usual.max(0)) / 2)

        triangles, weights = sample_surface(face_areas(head.vertices, faces) + 1e-30, SAMPLES)
        samples = corner_matrix(faces[triangles], weights, len(head.vertices)) @ head.vertices - self.centre
        self.directions = KDTree(unit(samples))
        self.radii = lengths(samples)[self.directions.query(unit(samples), AROUND)[1]].max(1)
        arms = head.vertices - self.centre
        outer = head.having(Kind.SKIN) & (arms[:, 1] < 0) & (lengths(arms) < self.radii.max() + LID_REACH)
        self.lids = np.flatnonzero(outer)
        self.arms = arms[self.lids]
        self.wanted = np.minimum(self._height(self.arms), CLEARANCE)

    def motion(self, moves: np.ndarray) -> Rigid:
        return Rigid.fitted(self.points, moves.take(self.own, 1), self.weights)

    def depths(self, moves: np.ndarray, motion: Rigid) -> np.ndarray:
        """What would lift the lids' vertices (T, L, 3) clear of the eyeball. Those that did not move need nothing."""
        slid = moves.take(self.lids, 1)
        arms = self.arms + slid - motion.moves(self.centre[None])
        touched = slid.any(2)
        sunk = np.zeros(touched.shape, np.float32)
        sunk[touched] = np.broadcast_to(self.wanted, touched.shape)[touched] - self._height(
            (arms @ motion.turns)[touched]
        )
        # The lining behind a lid lies inside the ball anyway.
        return unit(arms) * (sunk.clip(0, lengths(slid)) * ramp(self.wanted, -1, 0))[..., None]

    def _height(self, arms: np.ndarray) -> np.ndarray:
        """How far points (P, 3) around the centre lie above the ball's outline."""
        gaps, nearest = map(np.asarray, self.directions.query(unit(arms), AROUND, workers=-1))
        weights = 1.001 - gaps / gaps[:, -1:]
        # Beside an eye that is only a cap there is nothing to stay clear of.
        return lengths(arms) - (weights * self.radii[nearest]).sum(1) / weights.sum(1) * ramp(gaps[:, 0], 0.3, 0.15)


def _centre(points: np.ndarray, weights: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The centre of the sphere through points (P, 3), by linear least squares."""
    arms, roots = points - usual, np.sqrt(weights / weights.sum())[:, None]
    system = np.vstack([roots * np.hstack([2 * arms, np.ones((len(arms), 1))]), MODEL_CENTRE_WEIGHT * np.eye(3, 4)])
    wanted = np.pad(roots[:, 0] * np.square(arms).sum(1), (0, 3))
    return (usual + np.linalg.lstsq(system, wanted, rcond=None)[0][:3]).astype(np.float32)
