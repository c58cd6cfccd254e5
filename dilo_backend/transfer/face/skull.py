"""A head's rigid motion, on its neck and with its shoulders, told apart from its expression."""

import numpy as np

from dilo_backend.geometry.fields import closest, lengths, ramp
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.geometry.surface import vertex_areas
from dilo_backend.registration.face.anatomy import JAW, Kind
from dilo_backend.transfer.face.chart import Chart

# The neck's foot and top, as heights along an axis that leans forwards, since the chin hangs below the nape.
NECK_AXIS, NECK = np.array([0, -0.35, 1], np.float32), (-130.0, -92.0)
# The head nods about the first point. What lies between these distances from it is a raised hand, or a tall hat.
PIVOT, HEAD_REACH = np.array([0, 65, -55], np.float32), (450.0, 300.0)
# Shoulders lie within this of the pivot. Fewer vertices than this are only the neck's ragged end.
SHOULDERS, MIN_SHOULDER_VERTICES = 300.0, 50
# A skull is still if this share of it has not moved at all, whatever the rest of the scalp does.
STILL_SHARE = 0.3
# What is left of a rigid motion, in single precision, once it has been taken out.
ROUNDING = 0.004
# The face's share in the motion fades over this length, where the model's neck ends, or on a bust this much lower.
HEM, BUST = 14.0, 100.0
WATCHED = 1500


class Skull:
    """For each of the mesh's vertices: its place (V, 3), how far it is `carried` by the skull, and `covered`."""

    def __init__(self, head: Chart) -> None:
        self.face = face = head.face
        self.places = face.to_face(face.mesh.vertices)
        on_jaw = face.unwelded(head.traits[None, :, [JAW] * 3] * ~head.having(Kind.WORN)[:, None])[0, :, 0]
        plain = face.style.plain(self.places)
        away = lengths(plain - PIVOT)
        self.carried = np.maximum(ramp(plain @ NECK_AXIS, *NECK) * ramp(away, *HEAD_REACH), ramp(on_jaw, 0.2, 0.5))
        low = face.style.plain(face.points)[:, 2].min() - BUST * face.is_head
        self.covered = ramp(plain[:, 2], low - HEM + 2, low + 2) * (face.welded_numbers >= 0)
        self.covered = np.maximum(self.covered, self.carried)

        skin, anatomy = np.flatnonzero(head.having(Kind.SKIN)), face.anatomy
        gaps, nearest = closest(head.places[skin], anatomy.vertices)
        weights = (
            anatomy.steadiness[nearest] * vertex_areas(head.vertices, face.faces)[skin] * ramp(gaps, 30, 10) + 1e-12
        )
        picks = np.searchsorted(np.cumsum(weights), (np.arange(WATCHED) + 0.5) / WATCHED * weights.sum())
        self.steady = face.firsts[skin[picks]]
        shoulders = np.flatnonzero((self.carried == 0) & (away < SHOULDERS) & face.mesh.used)
        self.shoulders = (
            shoulders[:: len(shoulders) // WATCHED + 1] if len(shoulders) >= MIN_SHOULDER_VERTICES else None
        )

    def motion(self, frames: np.ndarray) -> Rigid:
        """The skull's, given the mesh's frames (T, V, 3)."""
        return self._fitted(frames, self.steady)

    def base_motion(self, frames: np.ndarray, skull: Rigid) -> Rigid | None:
        """The shoulders', if there are any. Under a still `skull` it is only their skin that moves."""
        if self.shoulders is None:
            return None
        is_still = (skull.matrices == np.eye(4)).all((1, 2), keepdims=True)
        return Rigid(np.where(is_still, np.eye(4), self._fitted(frames, self.shoulders).matrices))

    def expression(self, frames: np.ndarray, base: Rigid, nod: Rigid) -> np.ndarray:
        """The welded vertices' moves (T, W, 3) that neither `base`, nor the skull's `nod` on it, accounts for."""
        own = self.face.firsts
        moves = self._moves(frames, own)
        moves += base.inverse.moves(self.places[own] + moves)
        moves = (moves - self.carried[own, None] * nod.moves(self.places[own])) @ nod.turns.astype(np.float32)
        return moves * (lengths(moves) > ROUNDING)[..., None]

    def offsets(self, expression: np.ndarray, turned: Rigid, nod: Rigid | None = None) -> np.ndarray:
        """The mesh's own offsets (T, V, 3) for an expression on a skull that is `turned`, and for its `nod`."""
        outwards = np.linalg.inv(self.face.linear)
        own = self.face.firsts
        moves = expression * self.covered[own, None] * (lengths(expression) > ROUNDING)[..., None]
        offsets = self.face.unwelded(moves @ (turned.turns.swapaxes(1, 2) @ outwards).astype(np.float32))
        if nod and nod.is_moving:
            head = np.flatnonzero(self.carried)
            offsets[:, head] += self.carried[head, None] * nod.moves(self.places[head]) @ outwards
        return offsets

    def in_world(self, motion: Rigid) -> np.ndarray:
        """A motion's matrices (T, 4, 4) in the mesh's own space."""
        inwards = np.eye(4)
        inwards[:3, :3] = self.face.linear.T
        inwards[:3, 3] = -inwards[:3, :3] @ self.face.origin
        return (np.eye(4) + np.linalg.inv(inwards) @ (motion.matrices - np.eye(4)) @ inwards).astype(np.float32)

    def _moves(self, frames: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return (frames.take(chosen, 1) - self.face.mesh.vertices[chosen]) @ self.face.linear

    def _fitted(self, frames: np.ndarray, chosen: np.ndarray) -> Rigid:
        moves = self._moves(frames, chosen)
        moves[(lengths(moves) < ROUNDING).mean(1) > STILL_SHARE] = 0
        return Rigid.fitted(self.places[chosen], moves, np.ones(len(chosen)))
