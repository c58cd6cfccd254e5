"""The transfer of shape keys: offsets from the source's rest mesh become offsets from the target as it stands."""

from functools import cached_property

import numpy as np

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import InputError
from dilo_backend.geometry.fields import lengths
from dilo_backend.transfer.face.pipeline import FaceTransfer
from dilo_backend.transfer.face.route import find_pair
from dilo_backend.transfer.result import Binding, Motion, Report
from dilo_backend.transfer.route import Pairing, Routes, pair
from dilo_backend.transfer.shape_keys.detail import Detail

# An expression may tug at the collar. A key is the body's too from this share of its largest move.
BODILY = 0.1


class KeyTransfer:
    """The face model carries what lies on the head. The bodies are only matched when a key reaches beyond it."""

    def __init__(self, routes: Routes, survey: Clip, target: Mesh, cache: Cache) -> None:
        if survey.rest is None:
            raise InputError(f"{survey.name} has no rest mesh, which shape keys are measured from")
        self.routes, self.source, self.target, self._cache = routes, survey.poses()[0], target, cache
        self.binding = Binding.rigid(target.vertices)
        faces = find_pair(routes, self.source, target, cache, thorough=True)
        self.face = cache(FaceTransfer, *faces, survey.mask) if faces else None

    @property
    def report(self) -> Report:
        return self.face.report if self.face else self.pairing.report

    def __call__(self, frames: np.ndarray) -> Motion:
        moves = frames - self.source.vertices
        if self.source.mask is not None:
            moves *= self.source.mask[:, None]
        offsets = self._with_face(self.face, frames, moves) if self.face else self._detail(moves)
        return Motion.displaced(self.binding, offsets)

    def _with_face(self, face: FaceTransfer, frames: np.ndarray, moves: np.ndarray) -> np.ndarray:
        offsets, sizes = face.key_offsets(frames), lengths(moves) * self.source.used
        bodily = (sizes * (1 - face.source.covered)).max(1) > BODILY * sizes.max(1)
        heads = face.source.face.is_head or face.target.face.is_head
        if bodily.any() and not heads and not self.routes.only_faces:
            offsets[bodily] += (1 - face.target.covered)[:, None] * self._detail(moves[bodily])
        return offsets

    @cached_property
    def pairing(self) -> Pairing:
        return pair(self.routes, [self.source], self.target, self._cache)

    @cached_property
    def _detail(self) -> Detail:
        return self._cache(Detail, *self.pairing.registrations())
