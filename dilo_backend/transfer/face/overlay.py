"""Expressions on a body that moves too. The faces are only looked for once the source's has moved."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dilo_backend.geometry.fields import closest, lengths, ramp
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.transfer.face.pipeline import FaceTransfer
from dilo_backend.transfer.face.register import Face
from dilo_backend.transfer.registration import Registration
from dilo_backend.transfer.result import Motion

# On a body of unit area, the lips lie within this of the crown.
CROWN_TO_LIPS = 0.17
# Fewer vertices make no lids and lips, and more than the second number tell no more.
MIN_VERTICES, WATCHED = 300, 4000
# A face that changes by a third of a millimetre is at rest, and from twice that counts fully.
FLICKER = (0.00025, 0.0005)


class Overlay:
    def __init__(self, source: Registration, faces: Callable[[], tuple[Face, Face] | None]) -> None:
        template, surface, self._faces = source.template, source.surface, faces
        standing = source.standing.cpu().numpy()
        crown = standing[: template.node_count, 2].argmax()
        in_front = (template.node_distances[crown] < CROWN_TO_LIPS) & (standing[:, 1] < standing[crown, 1])
        points, vertices = source.points.cpu().numpy(), surface.normalised(surface.mesh.vertices)
        near = np.flatnonzero((lengths(vertices - points[crown]) < CROWN_TO_LIPS) & surface.mesh.used)
        watched = near[in_front[closest(vertices[near], points)[1]]]
        self.watched = watched[:: len(watched) // WATCHED + 1]
        self.rest, self.size = surface.mesh.vertices[self.watched], surface.size

    @cached_property
    def face(self) -> FaceTransfer | None:
        faces = self._faces()
        return FaceTransfer(*faces) if faces else None

    def __call__(self, frames: np.ndarray, move_body: Callable[[np.ndarray], Motion]) -> Motion:
        amounts = self._liveliness(frames)[:, None, None]
        if not amounts.any() or not self.face:
            return move_body(frames)
        neutral, expression = self.face.split(frames)
        motion = move_body(frames + amounts * (neutral - frames))
        return Motion(self.face.join(motion.deformed, amounts * expression), motion.root)

    def _liveliness(self, frames: np.ndarray) -> np.ndarray:
        if len(self.watched) < MIN_VERTICES:
            return np.zeros(len(frames))
        moves = frames[:, self.watched] - self.rest
        rigid = Rigid.fitted(self.rest, moves, np.ones(len(self.rest)))
        return ramp(np.quantile(lengths(moves - rigid.moves(self.rest)), 0.99, axis=1) / self.size, *FLICKER).astype(
            np.float32
        )
