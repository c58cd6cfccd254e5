"""Read the target, and express the backend's world-space motion in the target's own terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from mathutils import Matrix, Quaternion

from ..errors import TransferError
from .compat import curves_in, mesh_positions
from .masks import read_mask
from .objects import evaluated, mesh_object, stand_in, transformed, triangles
from .record import Record, read_record


@dataclass(frozen=True)
class Target:
    """The mesh with its own shape keys mixed in and no modifiers: what new shape keys add to."""

    name: str
    local: np.ndarray
    faces: np.ndarray
    mask: np.ndarray | None
    parent: Matrix
    scale: tuple[float, float, float]
    earlier: Record

    @property
    def world(self) -> Matrix:
        return self.parent @ self.earlier.basis

    @cached_property
    def vertices(self) -> np.ndarray:
        return transformed(self.local, self.world)

    def offsets(self, deformed: np.ndarray) -> np.ndarray:
        """Within the object, for vertices (W, 3) in world space: exactly zero for those that have not moved."""
        return (deformed - self.vertices) @ np.array(self.world.to_3x3().inverted(), np.float32).T


@dataclass(frozen=True)
class Pose:
    """One frame: the object's transform within its parent, and each vertex's offset (W, 3) within the object."""

    frame: int
    location: tuple[float, ...]
    rotation: Quaternion
    offsets: np.ndarray
    travels: bool


def read_key_target(name: str, group: str | None, replaced: Iterable[str]) -> Target:
    """The target at rest: without the keys that are to be `replaced`, and any that are animated or driven."""
    keys, moving = mesh_object(name).data.shape_keys, set()
    if keys and (animation := keys.animation_data):
        players = [animation, *(strip for track in animation.nla_tracks for strip in track.strips)]
        paths = {curve.data_path for curves in (animation.drivers, *map(curves_in, players)) for curve in curves}
        moving = {key.name for key in keys.key_blocks if key.path_from_id("value") in paths}
    return read_target(name, group, {*moving, *replaced})


def read_target(name: str, group: str | None, without: Iterable[str] = ()) -> Target:
    obj = mesh_object(name)
    keys = obj.data.shape_keys
    if obj.library or obj.data.library or obj.data.override_library:
        raise TransferError(f"'{name}' is linked from another file and cannot get shape keys; make it local")
    if keys and not keys.use_relative:
        raise TransferError(f"'{name}' has absolute shape keys, which cannot be mixed with new ones")
    if any(modifier.type == "MIRROR" and modifier.show_viewport for modifier in obj.modifiers):
        raise TransferError(f"'{name}' has a Mirror modifier, which would mirror the motion; apply it first")
    if abs(obj.matrix_world.determinant()) == 0:
        raise TransferError(f"'{name}' is scaled to zero")
    earlier = read_record(obj)
    with stand_in(obj) as copy:
        copy.modifiers.clear()
        for key in set(keys.key_blocks.keys()) & {*earlier.keys, *without} if keys else ():
            copy.data.shape_keys.key_blocks[key].mute = True
        local = mesh_positions(evaluated(copy).data)
    x, y, z = (own * delta for own, delta in zip(obj.scale, obj.delta_scale, strict=True))
    mask = read_mask(obj, obj.data, group)
    return Target(name, local, triangles(obj.data), mask, parent_space(obj), (x, y, z), earlier)


def parent_space(obj: Any) -> Matrix:
    """The world matrix, on the current frame, in which the object's own transform acts."""
    return obj.matrix_world @ obj.matrix_basis.inverted_safe()


def local_pose(target: Target, frame: int, parent: Matrix, deformed: np.ndarray, root: np.ndarray) -> Pose:
    """Give the object as much of the root motion as a location and a rotation can, and the vertices the rest.

    That rest is nothing, unless a parent is scaled unevenly.
    """
    motion = Matrix(root.tolist())
    wanted = parent.inverted_safe() @ motion @ target.world
    rotation = (wanted.to_3x3() @ Matrix.Diagonal(target.scale).inverted()).to_quaternion().normalized()
    actual = parent @ Matrix.LocRotScale(wanted.translation[:], rotation, target.scale)
    travels = not np.array_equal(root, np.eye(4)) or parent != target.parent
    offsets = (
        transformed(deformed, actual.inverted_safe() @ motion) - target.local if travels else target.offsets(deformed)
    )
    return Pose(frame, wanted.translation[:], rotation, offsets, travels)
