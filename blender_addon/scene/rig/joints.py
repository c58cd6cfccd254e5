"""A guide: an armature that shows a character's joints, for the user to drag and then confirm."""

from typing import Any

import bpy
import numpy as np

from ...shared.errors import TransferError
from ..landmarks import store_joints
from ..notes import read_versioned, write_versioned
from ..objects import current_scene, transformed
from ..ownership.record import matrix_of, numbers_of
from ..ownership.rigs import delete_armature
from ..write.changes import Transaction
from .armature import add_armature
from .new_rig import NewRig

PROPERTY = "dilo_guide"
FORMAT_VERSION = 1
# As a share of its size, how far a character may show from its rest shape before the guide brings its own.
AT_REST = 0.01


def current_guide() -> Any:
    return next((obj for obj in current_scene().objects if obj.type == "ARMATURE" and is_guide(obj)), None)


def is_guide(obj: Any) -> bool:
    return PROPERTY in obj


def add_guide(rig: NewRig, shown: np.ndarray) -> Any:
    """Return a new guide. If the body's vertices are not `shown` (V, 3) at rest, it has the rest shape as a child."""
    target, shape = rig.target, rig.target.shape
    parts = [part.found_again() for part in (target.main, *target.body)]
    remove_guide()
    with Transaction() as undo:
        guide = add_armature(f"{target.name} Joints", rig.skeleton, rig.origin, parts[0], undo)
    guide.data.display_type, guide.hide_render = "OCTAHEDRAL", True
    fields = {"parts": {str(at): obj for at, obj in enumerate(parts)}, "world": numbers_of(target.main.world)}
    write_versioned(
        guide,
        PROPERTY,
        FORMAT_VERSION,
        fields | {"names": list(rig.skeleton.names), "active": bpy.context.active_object},
    )
    size = np.ptp(shape.vertices, axis=0).max()
    if shown.shape != shape.vertices.shape or np.abs(shown - shape.vertices).max() > AT_REST * size:
        ghost: Any = bpy.data.objects.new(f"{target.name} at Rest", bpy.data.meshes.new(f"{target.name} at Rest"))
        ghost.data.from_pydata((shape.vertices - rig.origin).tolist(), [], shape.faces.tolist())
        ghost.parent, ghost.display_type, ghost.hide_select, ghost.hide_render = guide, "WIRE", True, True
        ghost[PROPERTY] = {"format_version": FORMAT_VERSION}
        guide.users_collection[0].objects.link(ghost)
    return guide


def confirm_guide() -> int:
    """Keep the guide's joints on its character, remove the guide, and return their number."""
    if not (guide := current_guide()):
        raise TransferError("There are no joints to confirm; press Check Joints first")
    stored, bones = read_versioned(guide, PROPERTY, FORMAT_VERSION), guide.pose.bones
    if not ((main := stored["parts"]["0"]) and main.users_scene):
        raise TransferError(f"The character of '{guide.name}' has been deleted")
    if missing := [name for name in stored["names"] if name not in bones]:
        raise TransferError(f"The bone '{missing[0]}' of '{guide.name}' was deleted or renamed; undo that")
    bpy.context.evaluated_depsgraph_get()
    local = matrix_of(stored["world"]).inverted() @ guide.matrix_world
    joints = {name: transformed(np.array(bones[name].head), local) for name in stored["names"]}
    for obj in filter(None, stored["parts"].values()):
        store_joints(obj, joints if obj == main else {})
    remove_guide()
    return len(joints)


def remove_guide() -> None:
    """Delete the guide, if there is one. The object that was active before it is so again."""
    if guide := current_guide():
        active = guide[PROPERTY].get("active")
        if active and active.visible_get():
            bpy.context.view_layer.objects.active = active  # type: ignore[union-attr]
        bpy.data.batch_remove([block for obj in guide.children if is_guide(obj) for block in (obj, obj.data)])
        delete_armature(guide)
