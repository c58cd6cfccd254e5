"""Read a target: what new shape keys add to, and where it stands."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from mathutils import Matrix

from ...motion.props import touching
from ...shared.errors import TransferError
from ...tasks.request import Character
from ..characters import alone, props_among
from ..compat import mesh_positions
from ..objects import mesh_object, transformed
from ..write.record import read_record
from .key_source import animated_keys
from .placement import Placer, riding, scaling
from .shape import Shape, joined, mirrors, modelled

# Fewer vertices than this do not show how a bone turns.
MIN_GRIP = 4


@dataclass(frozen=True, eq=False)
class Part:
    """An object with its own shape keys mixed in, mirrored, and under no other modifier.

    It stands at `space @ basis`, and inherits the motion of its `leader`, another part.
    """

    name: str
    local: Shape
    space: Matrix
    basis: Matrix
    scale: tuple[float, ...]
    leader: str | None
    signature: int

    @property
    def world(self) -> Matrix:
        return self.space @ self.basis

    def within(self, offsets: np.ndarray) -> np.ndarray:
        """World-space offsets (..., 3) in the object's own space."""
        inverse = np.array(self.world.to_3x3().inverted(), np.float32)
        return offsets if np.array_equal(inverse, np.eye(3)) else offsets @ inverse.T

    def found_again(self) -> Any:
        obj = mesh_object(self.name)
        if _signature(obj) != self.signature:
            raise TransferError(f"'{self.name}' was changed during the transfer; run it again")
        return obj


@dataclass(frozen=True, eq=False)
class Target:
    """The `body` goes to the backend as one `shape`. Each of the `props` is held by weights (W,) on its vertices."""

    name: str
    body: list[Part]
    shape: Shape
    props: dict[Part, np.ndarray]

    @cached_property
    def columns(self) -> dict[Part, slice]:
        """Where each part's vertices are: the body's first, then the props'."""
        parts = [*self.body, *self.props]
        ends = np.cumsum([len(part.local.vertices) for part in parts]).tolist()
        return {part: slice(end - len(part.local.vertices), end) for part, end in zip(parts, ends, strict=True)}

    @property
    def vertex_count(self) -> int:
        return sum(len(part.local.vertices) for part in self.columns)

    @cached_property
    def height(self) -> float:
        return float(np.ptp(self.shape.vertices[:, 2]))


def read_key_target(name: str, group: str | None, replaced: Collection[str]) -> Target:
    """One object at rest: without the keys that are to be `replaced`, and any that are animated or driven."""
    obj = mesh_object(name)
    return read_target(alone(obj), group, {*animated_keys(obj), *replaced})


def read_target(character: Character, group: str | None, without: Collection[str] = ()) -> Target:
    objects = list(map(mesh_object, character.parts))
    placer, props = Placer(objects), props_among(objects)
    parts = [_read_part(obj, placer, group, without) for obj in objects]
    body = [part for part in parts if part.name not in props]
    shape = joined(character.name, [part.local.placed(part.world) for part in body], group)
    return Target(character.name, body, shape, {part: _grip(part, body, shape) for part in parts if part.name in props})


def _read_part(obj: Any, placer: Placer, group: str | None, without: Collection[str]) -> Part:
    if obj.library:
        raise TransferError(f"'{obj.name}' is linked from another file; use Object > Library Override > Make on it")
    if obj.data.shape_keys and not obj.data.shape_keys.use_relative:
        raise TransferError(f"'{obj.name}' has absolute shape keys, which cannot be mixed with new ones")
    if not obj.matrix_world.determinant():
        raise TransferError(f"'{obj.name}' is scaled to zero")
    local, leader = modelled(obj, mirrors(obj), {*read_record(obj).keys, *without}, group), placer.leader(obj)
    scale = tuple(np.diag(np.array(scaling(obj)))[:3])
    return Part(obj.name, local, placer.space(obj), placer.basis(obj), scale, leader and leader.name, _signature(obj))


def _signature(obj: Any) -> int:
    """Changes when the user edits, moves or re-parents an object, but not with the frame."""
    placement = None if obj.animation_data else obj.matrix_basis.copy().freeze()
    shape = mesh_positions(obj.data).tobytes(), len(obj.data.loops), *mirrors(obj)
    return hash((shape, placement, obj.parent and obj.parent.name))


def _grip(prop: Part, body: list[Part], shape: Shape) -> np.ndarray:
    """The skin of the bone that carries the prop, or of the nearest above it that has any; else what touches it."""
    if rides := riding(mesh_object(prop.name)):
        bone = rides[0].data.bones.get(rides[1])
        for name in [each.name for each in (bone, *bone.parent_recursive)] if bone else ():
            weights = np.concatenate([_skin(part, name) for part in body])
            if (weights > weights.max() / 2).sum() >= MIN_GRIP:
                return weights
    return touching(shape.vertices, transformed(prop.local.vertices, prop.world))


def _skin(part: Part, bone: str) -> np.ndarray:
    obj = mesh_object(part.name)
    weights = modelled(obj, mirrors(obj), (), bone).mask if bone in obj.vertex_groups else None
    return np.zeros(len(part.local.vertices), np.float32) if weights is None else weights
