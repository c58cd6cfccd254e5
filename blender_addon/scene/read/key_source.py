"""Read a source's shape keys, each alone at a value of one, in world space."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...shared.errors import TransferError
from ...shared.schedule import READ_SECONDS
from ..compat import mesh_positions
from ..objects import evaluated, mesh_object, shape_keys, stand_in, transformed
from ..write.record import animated_paths
from .shape import Survey, joined, keep_modifiers, mirrors, modelled


def key_names(obj: Any) -> list[str]:
    """An object's shape keys, without the one that they are measured from."""
    return obj.data.shape_keys.key_blocks.keys()[1:] if obj.data.shape_keys else []


def animated_keys(obj: Any) -> set[str]:
    """The shape keys whose values have keyframes or drivers."""
    paths = animated_paths(obj.data.shape_keys)
    return {key.name for key in shape_keys(obj) if key.path_from_id("value") in paths}


class KeySource:
    """Blender does the mixing, so a key's vertex group and the key that it is relative to are in its shape."""

    def __init__(self, name: str, mask: str | None) -> None:
        obj = mesh_object(name)
        self.name, self.names, self.world = name, key_names(obj), obj.matrix_world.copy()
        if not self.names:
            raise TransferError(f"'{name}' has no shape keys")
        if not obj.data.shape_keys.use_relative:
            raise TransferError(f"'{name}' has absolute shape keys, which are an animation; transfer it as one")
        rest = joined(name, [modelled(obj, mirrors(obj), self.names, mask).placed(self.world)], mask)
        self.survey = Survey(f"'{name}'", rest.vertices[None], rest)

    def read(self, names: list[str]) -> Generator[None, None, np.ndarray]:
        shapes: list[np.ndarray] = []
        while len(shapes) < len(names):
            with self._neutral() as copy:
                deadline = time.monotonic() + READ_SECONDS
                for name in names[len(shapes) :]:
                    shapes.append(self._shape(copy, name))
                    if time.monotonic() > deadline:
                        break
            yield
        return np.stack(shapes)

    def _shape(self, copy: Any, name: str) -> np.ndarray:
        key = copy.data.shape_keys.key_blocks.get(name)
        if key:
            key.slider_min, key.slider_max, key.value, key.mute = -1, 2, 1, False
            points = mesh_positions(evaluated(copy).data)
            key.mute = True
        if not key or len(points) != self.survey.vertices.shape[1]:
            raise TransferError(f"The shape key '{name}' of '{self.name}' is gone, or changes its number of vertices")
        return transformed(points, self.world)

    @contextmanager
    def _neutral(self) -> Iterator[Any]:
        """A copy with every key off. Only mirroring stays, since half a head is no head."""
        with stand_in(mesh_object(self.name)) as copy:
            keep_modifiers(copy, mirrors(copy))
            for key in shape_keys(copy)[1:]:
                key.mute = True
            yield copy
