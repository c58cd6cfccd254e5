"""Remember registrations by the meshes' content."""

import hashlib
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from dilo_backend.data.mesh import Mesh
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.route import Found

# Enough for the bodies and faces of a few characters, tried with clip after clip.
CAPACITY = 12


class Memory:
    """A `Recall` in which the registration used longest ago makes room."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def __call__(self, register: Callable[..., Found], model: Model, poses: list[Mesh], *more: Hashable) -> Found:
        content = hashlib.sha256(np.stack([pose.vertices for pose in poses]).data).digest()
        key = register, model, poses[0].name, poses[0].topology, poses[0].landmarks.tobytes(), content, more
        self._known[key] = self._known.pop(key) if key in self._known else register(model, poses, *more)
        if len(self._known) > CAPACITY:
            del self._known[next(iter(self._known))]
        return self._known[key]
