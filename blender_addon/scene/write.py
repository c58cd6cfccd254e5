"""Write poses as one shape key per frame and root motion on the object: all of it, or nothing."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import bpy
import numpy as np

from ..errors import TransferError
from .compat import assign_action, curves_of, key_points, read_floats, slot_name
from .objects import current_scene, mesh_object
from .record import Record, write_record
from .source import POSING
from .target import Pose, Target

LINEAR = 1  # The number of "LINEAR" among a keyframe's interpolations.
TRANSFORM_PATHS = {"location", "rotation_euler", "rotation_quaternion", "rotation_axis_angle"}
# Marks the actions that a transfer made.
OWN_ACTION = "dilo"


def write_animation(target: Target, poses: Sequence[Pose]) -> None:
    obj = mesh_object(target.name)
    if len(obj.data.vertices) != len(target.local):
        raise TransferError(f"'{target.name}' was edited during the transfer; run it again")
    # Only additions happen while something can fail, each with its undoing; removals wait until after.
    with ExitStack() as undo:
        if obj.data.users - obj.data.use_fake_user > 1:
            mesh = obj.data.copy()
            undo.callback(bpy.data.meshes.remove, mesh)
            _set(obj, "data", mesh, undo)
        keys = _add_keys(obj, poses, undo)
        shape_keys = obj.data.shape_keys
        replaced = [shape_keys.key_blocks[name] for name in target.earlier.keys if name in shape_keys.key_blocks]
        replaced = [key for key in replaced if key not in keys]
        stale_paths = {key.path_from_id("value") for key in [*replaced, *keys]}
        old_actions = {
            _fork_action(shape_keys, f"{obj.name} DiLO Shapes", stale_paths, undo),
            _fork_action(obj, f"{obj.name} DiLO Root", TRANSFORM_PATHS, undo),
        }
        _key_weights(shape_keys, keys, [pose.frame for pose in poses])
        _key_root(obj, poses, undo)
        _set(obj, "show_only_shape_key", False, undo)
        for modifier in obj.modifiers:
            if modifier.type in POSING - {"CLOTH", "SOFT_BODY", "CORRECTIVE_SMOOTH"}:  # These react to a pose.
                _set(modifier, "show_viewport", False, undo)
                _set(modifier, "show_render", False, undo)
        undo.pop_all()

    for key in replaced:
        obj.shape_key_remove(key)
    for key, pose in zip(keys, poses, strict=True):
        key.name = _key_name(pose)
    for action in old_actions - {None}:
        if not action.get(OWN_ACTION):
            action.use_fake_user = True
        elif not action.users:
            bpy.data.actions.remove(action)
    write_record(obj, Record([key.name for key in keys], target.earlier.basis))
    current_scene().frame_set(current_scene().frame_current, subframe=current_scene().frame_subframe)


def _set(owner: Any, attribute: str, value: Any, undo: ExitStack) -> None:
    undo.callback(setattr, owner, attribute, getattr(owner, attribute))
    setattr(owner, attribute, value)


def _key_name(pose: Pose) -> str:
    return f"DiLO_{pose.frame:04}"


def _add_keys(obj: Any, poses: Sequence[Pose], undo: ExitStack) -> list[Any]:
    if not obj.data.shape_keys:
        obj.shape_key_add(name="Basis", from_mix=False)
        undo.callback(obj.shape_key_clear)
    basis = read_floats(key_points(obj.data.shape_keys.reference_key), "co")
    keys = []
    for pose in poses:
        key = obj.shape_key_add(name=_key_name(pose), from_mix=False)
        undo.callback(obj.shape_key_remove, key)
        key_points(key).foreach_set("co", (basis + pose.offsets).ravel())
        keys.append(key)
    return keys


def _fork_action(owner: Any, name: str, dropped_paths: set[str], undo: ExitStack) -> Any:
    """Give a data-block a copy of its action without some curves, and return the untouched original."""
    if not owner.animation_data:
        owner.animation_data_create()
        undo.callback(owner.animation_data_clear)
    original, slot = owner.animation_data.action, slot_name(owner)
    action = original.copy() if original else bpy.data.actions.new(name)
    undo.callback(bpy.data.actions.remove, action)
    action.name, action.use_fake_user, action.use_frame_range, action[OWN_ACTION] = name, False, False, True
    assign_action(owner, action, slot)
    undo.callback(assign_action, owner, original, slot)
    curves = curves_of(owner)
    for curve in [each for each in curves if each.data_path in dropped_paths]:
        curves.remove(curve)
    return original


def _key_weights(shape_keys: Any, keys: list[Any], frames: list[int]) -> None:
    """Each key is 1 on its frame and 0 on its neighbours', so the weights always sum to one."""
    curves = curves_of(shape_keys)
    for index, key in enumerate(keys):
        around = frames[max(index - 1, 0) : index + 2]
        _add_curve(curves, key.path_from_id("value"), 0, around, np.equal(around, frames[index]))


def _key_root(obj: Any, poses: Sequence[Pose], undo: ExitStack) -> None:
    # Euler angles would blend the long way round when a body rolls over.
    _set(obj, "rotation_mode", "QUATERNION", undo)
    rotations = np.array([obj.delta_rotation_quaternion.inverted() @ pose.rotation for pose in poses])
    flips = (rotations[1:] * rotations[:-1]).sum(1) < 0
    rotations[1:] *= np.where(np.cumsum(flips) % 2, -1, 1)[:, None]
    locations = np.array([pose.location for pose in poses]) - obj.delta_location
    curves, frames = curves_of(obj), [pose.frame for pose in poses]
    for path, values in (("location", locations), ("rotation_quaternion", rotations)):
        for index, column in enumerate(values.T):
            _add_curve(curves, path, index, frames, column)


def _add_curve(curves: Any, path: str, index: int, frames: list[int], values: np.ndarray) -> None:
    curve = curves.new(path, index=index)
    curve.keyframe_points.add(len(frames))
    curve.keyframe_points.foreach_set("co", np.column_stack([frames, values]).astype(np.float32).ravel())
    curve.keyframe_points.foreach_set("interpolation", [LINEAR] * len(frames))
    curve.update()
