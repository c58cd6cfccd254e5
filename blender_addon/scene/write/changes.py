"""Changes to a scene that can be taken back: each adds its undoing to a stack. Removals wait until all has worked."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy
import numpy as np

from ...shared.errors import TransferError
from ..compat import assign_action, curves_of, key_points, key_positions, slot_name
from .record import BAKED_ACTION, OWN_ACTION, TRANSFORM_PATHS

BASIS = "Basis"
WANTED_NAME = "dilo_name"


@contextmanager
def changing() -> Iterator[tuple[ExitStack, ExitStack]]:
    """Yield two stacks: `undo` runs if the block fails, and `removals` if it does not."""
    removals = ExitStack()
    with ExitStack() as undo:
        yield undo, removals
        undo.pop_all()
    removals.close()
    drop_unused_actions()
    # An action's name may have been taken by one that is gone now.
    for action in [each for each in bpy.data.actions if each.get(WANTED_NAME)]:
        action.name = action.pop(WANTED_NAME)


def drop_unused_actions() -> None:
    for action in [each for each in bpy.data.actions if each.get(OWN_ACTION) and not each.users]:
        bpy.data.actions.remove(action)


def assign(owner: Any, attribute: str, value: Any, undo: ExitStack) -> None:
    undo.callback(setattr, owner, attribute, getattr(owner, attribute))
    setattr(owner, attribute, value)


def key_basis(obj: Any, undo: ExitStack) -> np.ndarray:
    """Have an object show its shape keys, and return the vertices that those are measured from."""
    if not obj.data.shape_keys:
        obj.shape_key_add(name=BASIS, from_mix=False)
        undo.callback(obj.shape_key_clear)
    assign(obj, "show_only_shape_key", False, undo)
    return key_positions(obj.data.shape_keys.reference_key)


def set_key(obj: Any, name: str, vertices: np.ndarray, undo: ExitStack) -> Any:
    """A key that is replaced keeps its place in the list, and whatever refers to it still does."""
    if key := obj.data.shape_keys.key_blocks.get(name):
        undo.callback(key_points(key).foreach_set, "co", key_positions(key).ravel())
        assign(key, "relative_key", obj.data.shape_keys.reference_key, undo)
        assign(key, "vertex_group", "", undo)
        assign(key, "mute", False, undo)
    else:
        key = obj.shape_key_add(name=name, from_mix=False)
        undo.callback(obj.shape_key_remove, key)
        key.value = 0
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
    action[WANTED_NAME] = name
    action.pop(BAKED_ACTION, None)
    return action


def switch_action(owner: Any, action: Any, slot: str | None, undo: ExitStack) -> None:
    """The user's action stays in the file, even if nothing else uses it."""
    animation = animation_of(owner, undo)
    if animation.use_tweak_mode:
        raise TransferError(f"A strip of '{owner.name}' is being tweaked; leave that mode in the NLA editor")
    if (own := animation.action) and own.users == 1 and not (own.get(OWN_ACTION) or own.library):
        assign(own, "use_fake_user", True, undo)
    undo.callback(assign_action, owner, animation.action, slot_name(animation))
    assign_action(owner, action, slot)


def fork_action(owner: Any, name: str, dropped_paths: set[str], undo: ExitStack) -> None:
    """Give a data-block a copy of its action without some curves."""
    original, slot = animation_of(owner, undo).action, slot_name(owner.animation_data)
    switch_action(owner, own_action(original, name, undo), slot, undo)
    curves = curves_of(owner)
    for curve in [each for each in curves if each.data_path in dropped_paths]:
        curves.remove(curve)


def switch_off(modifier: Any, undo: ExitStack) -> dict[str, Any]:
    """Returns how it was, for `switch_on`."""
    before = {"name": modifier.name, "viewport": modifier.show_viewport, "render": modifier.show_render}
    assign(modifier, "show_viewport", False, undo)
    assign(modifier, "show_render", False, undo)
    return before


def switch_on(obj: Any, modifiers: Iterable[dict[str, Any]], undo: ExitStack) -> None:
    for before in modifiers:
        if modifier := obj.modifiers.get(before["name"]):
            assign(modifier, "show_viewport", bool(before["viewport"]), undo)
            assign(modifier, "show_render", bool(before["render"]), undo)


def transform_of(obj: Any) -> dict[str, Any]:
    """The mode comes first, since setting it converts the rotation."""
    return {"rotation_mode": obj.rotation_mode} | {path: getattr(obj, path)[:] for path in sorted(TRANSFORM_PATHS)}


def set_transform(obj: Any, values: dict[str, Any], undo: ExitStack) -> None:
    def apply(settings: dict[str, Any]) -> None:
        for name in transform_of(obj):
            setattr(obj, name, settings[name])

    undo.callback(apply, transform_of(obj))
    apply(values)


def reparent(obj: Any, parent: Any, kind: str, bone: str, inverse: Any, undo: ExitStack) -> None:
    """Each of these resets the later ones."""

    def apply(*values: Any) -> None:
        obj.parent, obj.parent_type, obj.parent_bone, obj.matrix_parent_inverse = values

    undo.callback(apply, obj.parent, obj.parent_type, obj.parent_bone, obj.matrix_parent_inverse.copy())
    apply(parent, kind, bone, inverse)
