"""Changes to a scene that can be taken back: each adds its undoing to a stack. Removals wait until all has worked."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import bpy
import numpy as np

from ..errors import TransferError
from .compat import assign_action, curves_of, key_points, read_floats, slot_name
from .objects import current_scene, mesh_object

BASIS = "Basis"
# Marks the actions that a transfer made.
OWN_ACTION = "dilo"


def assign(owner: Any, attribute: str, value: Any, undo: ExitStack) -> None:
    undo.callback(setattr, owner, attribute, getattr(owner, attribute))
    setattr(owner, attribute, value)


def ready_for_keys(name: str, vertex_count: int, undo: ExitStack) -> tuple[Any, np.ndarray]:
    """The object, with a mesh of its own that shows its shape keys, and the vertices that those are measured from."""
    obj = mesh_object(name)
    if len(obj.data.vertices) != vertex_count:
        raise TransferError(f"'{name}' was edited during the transfer; run it again")
    if obj.data.users - obj.data.use_fake_user > 1:
        mesh = obj.data.copy()
        undo.callback(bpy.data.meshes.remove, mesh)
        assign(obj, "data", mesh, undo)
    if not obj.data.shape_keys:
        obj.shape_key_add(name=BASIS, from_mix=False)
        undo.callback(obj.shape_key_clear)
    assign(obj, "show_only_shape_key", False, undo)
    return obj, read_floats(key_points(obj.data.shape_keys.reference_key), "co")


def add_key(obj: Any, name: str, vertices: np.ndarray, undo: ExitStack) -> Any:
    key = obj.shape_key_add(name=name, from_mix=False)
    undo.callback(obj.shape_key_remove, key)
    key_points(key).foreach_set("co", vertices.ravel())
    return key


def animation_of(owner: Any, undo: ExitStack) -> Any:
    if not owner.animation_data:
        owner.animation_data_create()
        undo.callback(owner.animation_data_clear)
    return owner.animation_data


def own_action(original: Any, name: str, undo: ExitStack) -> Any:
    """A copy of an action, or an empty one."""
    action = original.copy() if original else bpy.data.actions.new(name)
    undo.callback(bpy.data.actions.remove, action)
    action.name, action.use_fake_user, action.use_frame_range, action[OWN_ACTION] = name, False, False, True
    return action


def fork_action(owner: Any, name: str, dropped_paths: set[str], undo: ExitStack) -> Any:
    """Give a data-block a copy of its action without some curves, and return the untouched original."""
    original, slot = animation_of(owner, undo).action, slot_name(owner.animation_data)
    assign_action(owner, own_action(original, name, undo), slot)
    undo.callback(assign_action, owner, original, slot)
    curves = curves_of(owner)
    for curve in [each for each in curves if each.data_path in dropped_paths]:
        curves.remove(curve)
    return original


def retire(actions: Iterable[Any]) -> None:
    """Of the actions that were replaced, keep the user's in the file, and drop a transfer's own."""
    for action in set(actions) - {None}:
        if not action.get(OWN_ACTION):
            action.use_fake_user = True
        elif not action.users:
            bpy.data.actions.remove(action)


def refresh() -> None:
    current_scene().frame_set(current_scene().frame_current, subframe=current_scene().frame_subframe)
