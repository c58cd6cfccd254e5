"""Write poses as one shape key per frame and root motion on the object: all of it, or nothing."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from .changes import OWN_ACTION, add_key, assign, fork_action, ready_for_keys, refresh, retire
from .compat import curves_of
from .record import Record, write_record
from .source import POSING
from .target import Pose, Target

LINEAR = 1  # The number of "LINEAR" among a keyframe's interpolations.
TRANSFORM_PATHS = {"location", "rotation_euler", "rotation_quaternion", "rotation_axis_angle"}
# These react to a pose, and so stay on.
REACTING = {"CLOTH", "SOFT_BODY", "CORRECTIVE_SMOOTH"}


def write_animation(target: Target, poses: Sequence[Pose], whole: bool) -> None:
    """`whole` poses take the place of the target's rig. Others, such as a face's, leave it working."""
    with ExitStack() as undo:
        obj, basis = ready_for_keys(target.name, len(target.local), undo)
        keys = [add_key(obj, _key_name(pose), basis + pose.offsets, undo) for pose in poses]
        shape_keys = obj.data.shape_keys
        replaced = [shape_keys.key_blocks[name] for name in target.earlier.keys if name in shape_keys.key_blocks]
        replaced = [key for key in replaced if key not in keys]
        stale_paths = {key.path_from_id("value") for key in [*replaced, *keys]}
        old_actions = [fork_action(shape_keys, f"{obj.name} DiLO Shapes", stale_paths, undo)]
        _key_weights(shape_keys, keys, [pose.frame for pose in poses])
        action = obj.animation_data and obj.animation_data.action
        if whole or any(pose.travels for pose in poses) or (action and action.get(OWN_ACTION)):
            old_actions.append(fork_action(obj, f"{obj.name} DiLO Root", TRANSFORM_PATHS, undo))
            _key_root(obj, poses, undo)
        for modifier in obj.modifiers:
            if whole and modifier.type in POSING - REACTING:
                assign(modifier, "show_viewport", False, undo)
                assign(modifier, "show_render", False, undo)
        undo.pop_all()

    for key in replaced:
        obj.shape_key_remove(key)
    for key, pose in zip(keys, poses, strict=True):
        key.name = _key_name(pose)
    retire(old_actions)
    write_record(obj, Record([key.name for key in keys], target.earlier.basis))
    refresh()


def _key_name(pose: Pose) -> str:
    return f"DiLO_{pose.frame:04}"


def _key_weights(shape_keys: Any, keys: list[Any], frames: list[int]) -> None:
    """Each key is 1 on its frame and 0 on its neighbours', so the weights always sum to one."""
    curves = curves_of(shape_keys)
    for index, key in enumerate(keys):
        around = frames[max(index - 1, 0) : index + 2]
        _add_curve(curves, key.path_from_id("value"), 0, around, np.equal(around, frames[index]))


def _key_root(obj: Any, poses: Sequence[Pose], undo: ExitStack) -> None:
    # Euler angles would blend the long way round when a body rolls over.
    assign(obj, "rotation_mode", "QUATERNION", undo)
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
