"""Expressions on a body that moves too. The faces are only looked for once the source's has moved."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dilo_backend.cache import Cache
from dilo_backend.geometry.fields import closest, lengths, ramp
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.once import once
from dilo_backend.registration.face.face import Face
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.face.pipeline import FaceTransfer
from dilo_backend.transfer.result import Motion

# Between these shares of a body's height, the neck is its narrowest slice with this share of the vertices.
NECK_HEIGHTS, SLICE = np.linspace(0.6, 0.92, 17), 0.02
# The head lies beyond the neck in this direction, which takes in the chin and leaves out the nape.
HEAD_AXIS = np.array([0, -0.5, 1])
# A rig bends the skin up to this share of the height in front of the neck's middle.
CLEAR_OF_NECK = 0.025
SURVEYED = 40_000
# Fewer vertices make no lids and lips, and more than the second number tell no more.
MIN_VERTICES, WATCHED = 300, 1200
# A face that changes by a third of a millimetre is at rest, and from twice that counts fully.
FLICKER = (0.00025, 0.0005)


class Overlay:
    """`watched` are some of the vertices of the `source`'s face."""

    def __init__(
        self, source: Surface, watched: np.ndarray, faces: Callable[[], tuple[Face, Face] | None], cache: Cache
    ) -> None:
        self._faces, self._cache, self.watched = faces, cache, watched[:: len(watched) // WATCHED + 1]
        self.rest, self.size = source.mesh.vertices[self.watched], source.size

    @cached_property
    def face(self) -> FaceTransfer | None:
        faces = self._faces()
        return self._cache(FaceTransfer, *faces) if faces else None

    def __call__(self, frames: np.ndarray, move_body: Callable[[np.ndarray], Motion]) -> Motion:
        amounts = self._liveliness(frames)[:, None, None]
        if not amounts.any() or not self.face:
            return move_body(frames)
        neutral, expression = self.face.split(frames)
        motion = move_body(frames + amounts * (neutral - frames))
        return motion.adding(self.face.posed_offsets(motion.deformed, amounts * expression))

    def _liveliness(self, frames: np.ndarray) -> np.ndarray:
        if len(self.watched) < MIN_VERTICES:
            return np.zeros(len(frames))
        moves = frames.take(self.watched, 1) - self.rest
        rigid = Rigid.fitted(self.rest, moves, np.ones(len(self.rest)))
        return ramp(np.quantile(lengths(moves - rigid.moves(self.rest)), 0.99, axis=1) / self.size, *FLICKER).astype(
            np.float32
        )


@once
def face_of_rig(rig: Rig) -> np.ndarray:
    """Return the vertices of the front of a humanoid's head, which its neck does not bend."""
    if rig.skeleton.name != "humanoid":
        return np.zeros(0, int)
    head, clusters = rig.skeleton.index("Head"), rig.surface.clusters
    ahead = (clusters.centres - rig.joints[head].numpy()) @ rig.rotations[head, :, 1].numpy() < -CLEAR_OF_NECK
    return np.flatnonzero(
        ((rig.weights[:, head] > 0.97) & ahead)[clusters.labels[clusters.twin]] & rig.surface.mesh.used
    )


@once
def face_of_template(source: Registration) -> np.ndarray:
    """Return some of the vertices of the face of a body that a model without a skeleton was fitted to."""
    surface = source.surface
    used = np.flatnonzero(surface.mesh.used)
    used = used[:: len(used) // SURVEYED + 1]
    under = closest(surface.normalised(surface.mesh.vertices[used]), source.points.cpu().numpy())[1]
    return used[_on_face(source.standing.cpu().numpy())[under]]


def _on_face(vertices: np.ndarray) -> np.ndarray:
    heights = (vertices[:, 2] - vertices[:, 2].min()) / np.ptp(vertices[:, 2])
    sideways = np.abs(vertices[:, 0] - np.median(vertices[:, 0]))
    slices = np.abs(heights - NECK_HEIGHTS[:, None]).argsort(1)[:, : int(SLICE * len(vertices)) + 1]
    neck = slices[sideways[slices].max(1).argmin()]
    arms = (vertices - (vertices[neck].min(0) + vertices[neck].max(0)) / 2) / np.ptp(vertices[:, 2])
    return (arms @ HEAD_AXIS > 0) & (arms[:, 1] < -CLEAR_OF_NECK)
