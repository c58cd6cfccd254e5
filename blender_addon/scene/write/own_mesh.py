"""Give a target a mesh that can take shape keys: local, single-user, and with both of its mirrored halves."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import bmesh
import bpy

from ...shared.errors import TransferError
from ..compat import clear_shape_keys, key_points, key_positions
from ..objects import keep_modifiers, shape_keys, stand_in
from ..ownership.overrides import MODIFIER_OFF, Override, override
from ..read.seams import Seams, mirrors
from .changes import assign


def unshare(objects: Iterable[Any], undo: ExitStack) -> None:
    """Give each object that shares its mesh a copy, the last of them too, so that the original stays as it is."""
    for obj in [each for each in objects if _is_shared(each.data)]:
        assign(obj, "data", copy_mesh(obj.data, undo), undo)


def _is_shared(mesh: Any) -> bool:
    return bool(mesh.library or mesh.override_library) or mesh.users - mesh.use_fake_user > 1


def apply_mirrors(obj: Any, undo: ExitStack) -> list[Override]:
    """Apply the Mirror modifiers. Shape keys come before modifiers, so both legs would otherwise step at once."""
    return apply_modifiers(obj, mirrors(obj), undo)


def apply_modifiers(obj: Any, names: list[str], undo: ExitStack) -> list[Override]:
    """Apply modifiers to a copy of the mesh and of its shape keys, switch them off, and return those switches."""
    if names:
        _apply(obj, names, mesh := copy_mesh(obj.data, undo))
        assign(obj, "data", mesh, undo)
    return [each for name in names for each in override(obj, "modifiers", MODIFIER_OFF, undo, obj.modifiers[name])]


def copy_mesh(original: Any, undo: ExitStack) -> Any:
    mesh = original.copy()
    undo.callback(bpy.data.meshes.remove, mesh)
    mesh.use_fake_user = False
    return mesh


def _apply(obj: Any, names: list[str], mesh: Any) -> None:
    shapes, seams = [key_positions(key) for key in shape_keys(obj)], Seams(obj, names)
    with stand_in(obj) as copy:
        keep_modifiers(copy, names)
        clear_shape_keys(copy)
        results: list[Any] = []
        # The basis goes last, and stays for the mesh itself.
        for shape in shapes[::-1]:
            copy.data.vertices.foreach_set("co", shape.ravel())
            copy.data.update()
            results.insert(0, seams.positions(copy))
        applied = bmesh.new()
        applied.from_object(copy, bpy.context.evaluated_depsgraph_get())
        applied.to_mesh(mesh)
        applied.free()
    for key, points in zip(mesh.shape_keys.key_blocks if shapes else (), results, strict=True):
        if len(points) != len(mesh.vertices):
            raise TransferError(
                f"The shape key '{key.name}' of '{obj.name}' changes how many vertices its modifiers make; apply them"
            )
        key_points(key).foreach_set("co", points.ravel())
