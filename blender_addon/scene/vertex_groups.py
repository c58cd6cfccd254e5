"""Skin weights, as Blender's vertex groups hold them."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, pairwise
from typing import Any, NamedTuple

import bmesh
import numpy as np

from ..motion.skin import LEVELS, Skin
from .fingerprints import GOLDEN_RATIO
from .objects import shape_keys


class Weights(NamedTuple):
    """The entries (E,) of a sparse matrix of skin weights."""

    vertices: np.ndarray
    bones: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(skin: Skin) -> "Weights":
        used = np.nonzero(skin.weights)
        return Weights(used[0], skin.bones[used], skin.weights[used])

    @property
    def fingerprint(self) -> float:
        """A sum that changes with any weight, whatever the order of the entries."""
        return float(self.weights @ (1 + (self.vertices + 1) * (self.bones + GOLDEN_RATIO) * GOLDEN_RATIO % 1))

    def skin(self, count: int) -> Skin:
        """Return the weights of `count` vertices, whose entries are in order. Each vertex's sum to one, or to zero."""
        places = np.arange(len(self.vertices)) - np.searchsorted(self.vertices, self.vertices)
        skin = Skin(*(np.zeros((count, places.max(initial=0) + 1), kind) for kind in (np.int32, np.float32)))
        skin.bones[self.vertices, places] = self.bones
        skin.weights[self.vertices, places] = self.weights / np.bincount(self.vertices, self.weights)[self.vertices]
        return skin


def read_weights(obj: Any, mesh: Any, names: Sequence[str]) -> Weights:
    """Return the weights of the named groups on the object's own or evaluated `mesh`. Bones are indices of `names`."""
    numbers = {name: number for number, name in enumerate(names)}
    bone_of = np.array([*(numbers.get(group.name, -1) for group in obj.vertex_groups), -1])
    copy = bmesh.new()  # Its weights read several times faster than the mesh's own.
    try:
        copy.from_mesh(mesh)
        layer: Any = copy.verts.layers.deform.active
        entries = [vertex[layer].items() for vertex in copy.verts] if layer else []
    finally:
        copy.free()
    vertices = np.arange(len(entries)).repeat(np.fromiter(map(len, entries), int))
    groups, weights = np.fromiter(chain.from_iterable(chain.from_iterable(entries)), float).reshape(-1, 2).T
    bones = bone_of.take(groups.astype(int), mode="clip")
    used = (bones >= 0) & (weights > 0)
    return Weights(vertices[used], bones[used], weights[used])


def add_groups(obj: Any, names: Sequence[str], weights: Weights, undo: ExitStack) -> None:
    """Add a vertex group for each bone, with weights that are multiples of 1 / LEVELS."""
    groups = [obj.vertex_groups.new(name=name) for name in names]
    undo.callback(remove_groups, obj, names)
    codes = weights.bones * (LEVELS + 1) + np.round(weights.weights * LEVELS).astype(int)
    order = codes.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    vertices, bounds = weights.vertices[order].tolist(), pairwise([*starts.tolist(), len(order)])
    for code, (start, end) in zip(codes[order[starts]].tolist(), bounds, strict=True):
        bone, level = divmod(code, LEVELS + 1)
        groups[bone].add(vertices[start:end], level / LEVELS, "REPLACE")


def remove_groups(obj: Any, names: Sequence[str]) -> None:
    for name in reversed(names):
        obj.vertex_groups.remove(obj.vertex_groups[name])


def rename_group(obj: Any, name: str, wanted: str, undo: ExitStack) -> str:
    """Rename a vertex group, also in the modifiers and shape keys that use it. Return the name that it gets."""

    def rename(old: str, new: str) -> str:
        users, group = group_users(obj, old), obj.vertex_groups[old]
        group.name = new
        for user in users:
            user.vertex_group = group.name
        return group.name

    undo.callback(rename, given := rename(name, wanted), name)
    return given


def group_users(obj: Any, name: str) -> list[Any]:
    return [each for each in (*obj.modifiers, *shape_keys(obj)) if getattr(each, "vertex_group", None) == name]
