"""Turn baked shape keys into morph targets that engines take: poses of the clip, with weights from 0 to 1.

Compact keys have weights of either sign. Unity can clamp those, and Godot normalises each target's normals before it
blends them, which is right only for real poses.
"""

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from ..motion.compact import MAX_MORPH_TARGETS, key_poses
from ..scene.compat import curves_of, key_points, key_positions
from ..scene.objects import shape_keys
from ..scene.timeline import keeping_frame, set_frame
from ..scene.write.pose_keys import KEY_NAME
from ..tasks.frames import EXPRESSIVE, SMALL_MOTION

# As a share of a mesh's size, more than float32 loses in blending keys.
ROUNDING = 1e-6


def key_as_poses(parts: Sequence[Any], frames: Sequence[float], tolerance: float) -> None:
    """Rewrite the parts' shape keys so that they show the same on `frames`, within a share of the height."""
    keyed = [obj for obj in parts if len(shape_keys(obj)) > 1]
    values = key_values(keyed, frames)
    for obj, own in zip(keyed, values, strict=True):
        _rewrite(obj, frames, own, tolerance)


def key_values(objects: Sequence[Any], frames: Sequence[float]) -> list[np.ndarray]:
    """Return the values (T, K) of each object's shape keys, the basis included."""
    values = [np.empty((len(frames), len(shape_keys(obj))), np.float32) for obj in objects]
    with keeping_frame() as scene:
        for row, frame in enumerate(frames):
            set_frame(scene, frame)
            for obj, own in zip(objects, values, strict=True):
                shape_keys(obj).foreach_get("value", own[row])
    return values


def _rewrite(obj: Any, frames: Sequence[float], values: np.ndarray, tolerance: float) -> None:
    """The user's own keys stay as they are, unless their values leave the range."""
    basis, *keys = shape_keys(obj)
    curves = {key.name: curve for key, curve in zip(keys, values.T[1:], strict=True) if not key.mute}
    baked = KEY_NAME.partition("{")[0]
    merged = [name for name, curve in curves.items() if name.startswith(baked) or curve.min() < 0 or curve.max() > 1]
    if not merged:
        return
    rest = key_positions(basis)
    shapes = np.stack([_offsets(obj, shape_keys(obj)[name]) for name in merged])
    offsets = np.tensordot(np.column_stack([curves.pop(name) for name in merged]), shapes, 1)
    del shapes
    poses, weights = _chosen(offsets, rest, np.array(obj.matrix_world, np.float32)[:3, :3], tolerance)
    obj.data.shape_keys.animation_data_clear()
    for name in reversed(merged):
        obj.shape_key_remove(shape_keys(obj)[name])
    for number, (pose, curve) in enumerate(zip(poses, weights.T, strict=True), 1):
        key = obj.shape_key_add(name=KEY_NAME.format(number), from_mix=False)
        key_points(key).foreach_set("co", (rest + offsets[pose]).ravel())
        curves[key.name] = curve
    _animate(obj.data.shape_keys, frames, curves)


def _offsets(obj: Any, key: Any) -> np.ndarray:
    """Return what a shape key adds (V, 3) at a value of one."""
    offsets = key_positions(key) - key_positions(key.relative_key)
    if group := obj.vertex_groups.get(key.vertex_group):
        shares = [
            sum(each.weight for each in vertex.groups if each.group == group.index) for vertex in obj.data.vertices
        ]
        offsets *= np.array(shares, np.float32)[:, None]
    return offsets


def _chosen(offsets: np.ndarray, rest: np.ndarray, to_world: np.ndarray, share: float) -> tuple[list[int], np.ndarray]:
    """Return `key_poses`, as close as a bake keeps a moving face if engines take so many, or else as a body."""
    scale, extent = float(np.linalg.norm(to_world, 2)) or 1, np.ptp(rest @ to_world.T, axis=0)
    size = min(extent[2] / scale, SMALL_MOTION * max(offsets.max(), -offsets.min()))
    least = ROUNDING * extent.max() / scale
    poses, weights = key_poses(offsets, max(EXPRESSIVE * share * size, least))
    return (
        key_poses(offsets, max(share * size, least)) if share and len(poses) > MAX_MORPH_TARGETS else (poses, weights)
    )


def _animate(keys: Any, frames: Sequence[float], curves: dict[str, np.ndarray]) -> None:
    keys.animation_data_create().action = bpy.data.actions.new("Morph targets")
    for name, values in curves.items():
        # Most weights are zero most of the time, and need keyframes only where that ends.
        changes = np.diff(values, prepend=np.nan, append=np.nan) != 0
        points = np.column_stack([frames, values])[changes[:-1] | changes[1:]].astype(np.float32)
        curve = curves_of(keys).new(keys.key_blocks[name].path_from_id("value"))
        curve.keyframe_points.add(len(points))
        curve.keyframe_points.foreach_set("co", points.ravel())
        for point in curve.keyframe_points:
            point.interpolation = "LINEAR"
        curve.update()
