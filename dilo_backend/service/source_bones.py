"""A source whose frames arrive as the motion of its bones."""

import numpy as np

from blender_addon.shared.wire import Message
from dilo_backend.data.mesh import Clip, checked_vertices
from dilo_backend.errors import InputError
from dilo_backend.geometry.bones.skinning import SparseSkinning
from dilo_backend.service.fields import field

# No rig has so many.
MAX_BONES = 100_000


class SourceBones:
    """The `bones` and `weights` (V, N) of a request that binds a `survey`, by which its rest mesh is skinned."""

    def __init__(self, request: Message, survey: Clip) -> None:
        bones, weights = (field(request, name, np.ndarray) for name in ("bones", "weights"))
        self._name, rest = survey.name, survey.rest
        is_shaped = rest is not None and bones.shape == weights.shape and bones.shape[:-1] == rest.shape[:1]
        if not (is_shaped and bones.size and bones.dtype.kind == "i" and 0 <= bones.min() <= bones.max() < MAX_BONES):
            raise InputError(f"{self._name} needs 'rest', and 'bones' from 0 with 'weights' for each of its vertices")
        assert rest is not None
        self._count, self._shape = int(bones.max()) + 1, rest.shape
        self._skinning = SparseSkinning(rest, np.zeros((self._count, 3), np.float32), bones, weights)

    def checked(self, matrices: np.ndarray) -> np.ndarray:
        if not len(matrices := np.atleast_1d(matrices)) or matrices.shape[1:] != (self._count, 3, 4):
            raise InputError(f"{self._name} needs 'matrices' of shape (frames, {self._count}, 3, 4)")
        return matrices.astype(np.float32)

    def frames(self, matrices: np.ndarray) -> np.ndarray:
        """Return the vertices (T, V, 3) for the bones' `checked` motion (T, J, 3, 4) from rest."""
        vertices = np.empty((len(matrices), *self._shape), np.float32)
        self._skinning.write(vertices, matrices[..., :3], matrices[..., 3])
        return checked_vertices(vertices, 3, self._name)
