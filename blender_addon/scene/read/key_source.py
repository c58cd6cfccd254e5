"""Read a source's shape keys, each alone at a value of one, in world space."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...shared.errors import TransferError
from ...shared.schedule import READ_SECONDS
from ..compat import key_positions
from ..fingerprints import fingerprint
from ..objects import edited_error, keep_modifiers, mesh_object, shape_keys, stand_in, transformed
from ..request import Character
from .seams import Seams, mirrors
from .shape import Survey, joined, modelled


def key_names(obj: Any) -> list[str]:
    """Return the names of an object's shape keys, without the basis."""
    return obj.data.shape_keys.key_blocks.keys()[1:] if obj.data.shape_keys else []


def shared_key_names(character: Character) -> list[str]:
    """Return the names of the shape keys that any of a character's meshes has."""
    return list(dict.fromkeys(key for name in character.parts for key in key_names(mesh_object(name))))


class KeySource:
    """A character's shape keys. Those of one name on several of its meshes are one key."""

    def __init__(self, character: Character, mask: str | None) -> None:
        self.names = shared_key_names(character)
        if not self.names:
            raise TransferError(f"'{character.name}' has no shape keys")
        self._parts = [_KeyedMesh(name, mask) for name in character.parts]
        rest = joined(character.name, [part.rest for part in self._parts], mask)
        self.survey = Survey(f"'{character.name}'", rest.vertices[None], rest)

    def check_unchanged(self) -> None:
        for part in self._parts:
            if _signature(mesh_object(part.name)) != part.signature:
                raise edited_error(part.name)

    def read(self, names: list[str]) -> Generator[None, None, np.ndarray]:
        """Return the world-space vertices (K, V, 3) of the named keys."""
        shapes = []
        for part in self._parts:
            shapes.append((yield from part.read(names)))
        return np.concatenate(shapes, 1)


class _KeyedMesh:
    """Reads keys as Blender mixes them, so that their vertex groups and relative keys count."""

    def __init__(self, name: str, mask: str | None) -> None:
        obj = mesh_object(name)
        self.name, self.names, self.world = name, key_names(obj), obj.matrix_world.copy()
        if self.names and not obj.data.shape_keys.use_relative:
            raise TransferError(f"'{name}' has absolute shape keys, which are an animation; transfer it as one")
        self.rest = modelled(obj, mirrors(obj), self.names, mask).placed(self.world)
        self._seams, self.signature = Seams(obj, mirrors(obj)), _signature(obj)

    def read(self, names: list[str]) -> Generator[None, None, np.ndarray]:
        shapes: list[np.ndarray] = []
        while len(shapes) < len(names):
            with self._neutral() as copy:
                deadline = time.monotonic() + READ_SECONDS
                for name in names[len(shapes) :]:
                    shapes.append(self._shape(copy, name) if name in self.names else self.rest.vertices)
                    if time.monotonic() > deadline:
                        break
            yield
        return np.stack(shapes)

    def _shape(self, copy: Any, name: str) -> np.ndarray:
        key = copy.data.shape_keys.key_blocks.get(name)
        if key:
            key.slider_min, key.slider_max, key.value, key.mute = -1, 2, 1, False
            points = self._seams.positions(copy)
            key.mute = True
        if not key or len(points) != len(self.rest.vertices):
            raise TransferError(f"The shape key '{name}' of '{self.name}' is gone, or changes its number of vertices")
        return transformed(points, self.world)

    @contextmanager
    def _neutral(self) -> Iterator[Any]:
        """Yield a stand-in with every key muted, and no modifier but Mirror."""
        with stand_in(mesh_object(self.name)) as copy:
            keep_modifiers(copy, mirrors(copy))
            for key in shape_keys(copy)[1:]:
                key.mute = True
            yield copy


def _signature(obj: Any) -> str:
    """Return a text that changes with any edit of the keys' shapes."""
    keys = shape_keys(obj)
    return repr([(key.name, key.vertex_group, key.relative_key.name, fingerprint(key_positions(key))) for key in keys])
