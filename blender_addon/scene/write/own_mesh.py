"""Give a target a mesh that can take shape keys: local, not shared, and with both of its mirrored halves."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import bmesh
import bpy

from ...shared.errors import TransferError
from ..compat import key_points, key_positions, mesh_positions
from ..objects import evaluated, shape_keys, stand_in
from ..read.shape import keep_modifiers, mirrors
from .changes import assign, switch_off


def unshare(objects: Iterable[Any], undo: ExitStack) -> None:
    """Objects that share a mesh each get a copy, also the last of them: the original stays as it is."""
    for obj in [each for each in objects if _is_shared(each.data)]:
        assign(obj, "data", _copy(obj.data, undo), undo)


def _is_shared(mesh: Any) -> bool:
    return bool(mesh.library or mesh.override_library) or mesh.users - mesh.use_fake_user > 1


def apply_mirrors(obj: Any, undo: ExitStack) -> list[dict[str, Any]]:
    """Shape keys come before modifiers, so a Mirror modifier would make both legs step at once."""
    return apply_modifiers(obj, mirrors(obj), undo)


def apply_modifiers(obj: Any, names: list[str], undo: ExitStack) -> list[dict[str, Any]]:
    """On a copy of the mesh, with its shape keys. Returns how the modifiers were, which are now off."""
    if names:
        _apply(obj, names, mesh := _copy(obj.data, undo))
        assign(obj, "data", mesh, undo)
    return [switch_off(obj.modifiers[name], undo) for name in names]


def _copy(original: Any, undo: ExitStack) -> Any:
    mesh = original.copy()
    undo.callback(bpy.data.meshes.remove, mesh)
    mesh.use_fake_user = False
    return mesh


def _apply(obj: Any, names: list[str], mesh: Any) -> None:
    shapes = [key_positions(key) for key in shape_keys(obj)]
    with stand_in(obj) as copy:
        keep_modifiers(copy, names)
        copy.shape_key_clear()
        results: list[Any] = []
        # The basis goes last, and stays for the mesh itself.
        for shape in shapes[::-1]:
            copy.data.vertices.foreach_set("co", shape.ravel())
            copy.data.update()
            results.insert(0, mesh_positions(evaluated(copy).data))
        applied = bmesh.new()
        applied.from_object(copy, bpy.context.evaluated_depsgraph_get())
        applied.to_mesh(mesh)
        applied.free()
    for key, points in zip(mesh.shape_keys.key_blocks if shapes else (), results, strict=True):
        if len(points) != len(mesh.vertices):
            raise TransferError(
                f"The shape key '{key.name}' of '{obj.name}' changes how many vertices its modifiers make, "
                "as by opening a mirrored seam; turn off Merge, or apply them"
            )
        key_points(key).foreach_set("co", points.ravel())
