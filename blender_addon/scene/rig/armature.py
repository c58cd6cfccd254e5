"""Make an armature of a skeleton, and read one as a skeleton."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ...motion.skeleton import Skeleton
from ..objects import current_scene
from ..ownership.rigs import delete_armature
from ..write.changes import Transaction

# As a share of a skeleton's size: a tail this near to its child's joint is on it.
TOUCHING = 1e-4


def add_armature(name: str, skeleton: Skeleton, origin: np.ndarray, beside: Any, undo: Transaction) -> Any:
    """Return a new armature at `origin` (3,), in the collection of the object that it stands `beside`."""
    rig: Any = bpy.data.objects.new(name, bpy.data.armatures.new(name))
    undo.callback(delete_armature, rig)
    undo.on_commit(_take_name, rig, name)
    rig.location, rig.show_in_front, rig.data.display_type = origin.tolist(), True, "STICK"
    top = current_scene().collection
    top.objects.link(rig)  # Only what is shown has an Edit Mode.
    joints = skeleton.rest[:, :3, 3]
    tails, near = joints + skeleton.lengths[:, None] * skeleton.rest[:, :3, 1], TOUCHING * np.ptp(joints, axis=0).max()
    with _editing(rig):
        for at, parent in enumerate(skeleton.parents):
            bone = rig.data.edit_bones.new(skeleton.names[at])
            bone.head, bone.tail = joints[at], tails[at]
            bone.align_roll(skeleton.rest[at, :3, 2])
            if parent >= 0:
                bone.parent = rig.data.edit_bones[skeleton.names[parent]]
                bone.use_connect = bool(np.linalg.norm(tails[parent] - joints[at]) < near)
    editable = (each for each in beside.users_collection if not (each.library or each.override_library))
    if home := next((each for each in editable if each in top.children_recursive), None):
        home.objects.link(rig)
        top.objects.unlink(rig)
    return rig


def _take_name(rig: Any, name: str) -> None:
    """An armature that the transaction deletes has the name until then. One that stays must not lose it."""
    for block, others in ((rig, bpy.data.objects), (rig.data, bpy.data.armatures)):
        if name not in others:
            block.name = name


def skeleton_of(rig: Any, names: Iterable[str]) -> Skeleton:
    """Return the skeleton of an armature's named bones and of all above them."""
    wanted = {each.name for name in names for each in (rig.data.bones[name], *rig.data.bones[name].parent_recursive)}
    bones = sorted(
        (each for each in rig.data.bones if each.name in wanted), key=lambda each: len(each.parent_recursive)
    )
    return Skeleton(
        tuple(bone.name for bone in bones),
        np.array([bones.index(bone.parent) if bone.parent else -1 for bone in bones]),
        np.array([bone.matrix_local for bone in bones], float),
        np.array([bone.length for bone in bones]),
        np.array([bone.use_connect for bone in bones]),
        np.array([not bone.use_inherit_rotation for bone in bones]),
    )


def location_axes(bone: Any) -> np.ndarray:
    """Return the matrix (3, 3) that takes a shift along a bone's own axes to the value of its location."""
    return np.eye(3) if bone.use_local_location else np.array(bone.matrix)


def pose_matrices(shown: Any) -> np.ndarray:
    """Return the matrices (B, 4, 4) of an evaluated armature's pose bones, in its own space."""
    matrices = np.empty((len(shown.pose.bones), 4, 4), np.float32)
    shown.pose.bones.foreach_get("matrix", matrices.ravel())
    return matrices.swapaxes(1, 2)


def edit_alone(rig: Any) -> None:
    """Make an armature active, and enter its Edit Mode. Any other that is selected meanwhile would enter it too."""
    objects = bpy.context.view_layer.objects  # type: ignore[union-attr]
    selected, objects.active = list(objects.selected), rig
    for obj in selected:
        obj.select_set(False)
    bpy.ops.object.mode_set(mode="EDIT")
    for obj in selected:
        obj.select_set(True)


@contextmanager
def _editing(rig: Any) -> Iterator[None]:
    objects = bpy.context.view_layer.objects  # type: ignore[union-attr]
    active = objects.active
    try:
        edit_alone(rig)
        yield
    finally:
        bpy.ops.object.mode_set(mode="OBJECT")
        rig.select_set(False)
        objects.active = active
