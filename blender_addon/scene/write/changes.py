"""Changes to a scene that can be rolled back: each pushes its own undoing onto a stack."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from typing import Any

import bpy
import numpy as np

from ...shared.errors import TransferError
from ..compat import assign_action, clear_shape_keys, curves_of, key_points, key_positions, slot_name
from ..playback import TRANSFORM_PATHS

BASIS = "Basis"


class Transaction(ExitStack):
    """An undo stack that runs only if its block fails. What cannot be undone, such as deleting, waits for success."""

    def __init__(self) -> None:
        super().__init__()
        self._commits: list[Callable[[], Any]] = []

    def on_commit(self, step: Callable[..., Any], *arguments: Any) -> None:
        """Run `step` once the block has succeeded, after those that were added before it."""
        self._commits.append(partial(step, *arguments))

    def __exit__(self, *error: Any) -> None:
        if error[0]:
            super().__exit__(*error)
            return
        self.pop_all()
        for step in self._commits:
            step()


def assign(owner: Any, attribute: str, value: Any, undo: ExitStack) -> None:
    before = getattr(owner, attribute)
    # A vector or an array is a view of the property, and would change with it.
    undo.callback(setattr, owner, attribute, before[:] if isinstance(value, tuple) else before)
    setattr(owner, attribute, value)


def key_basis(obj: Any, undo: ExitStack) -> np.ndarray:
    """Return the vertices (V, 3) of an object's basis shape key, which is added if it has none."""
    if not obj.data.shape_keys:
        obj.shape_key_add(name=BASIS, from_mix=False)
        undo.callback(clear_shape_keys, obj)
    return key_positions(obj.data.shape_keys.reference_key)


def set_key(obj: Any, name: str, vertices: np.ndarray, undo: ExitStack) -> Any:
    """Return the shape key `name`, set to `vertices` (V, 3). An existing one keeps its place and its references."""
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


def animation_of(block: Any, undo: ExitStack) -> Any:
    """Return a data-block's animation data, which is added if it has none."""
    if not block.animation_data:
        block.animation_data_create()
        undo.callback(block.animation_data_clear)
    return block.animation_data


def new_action(name: str, undo: Transaction, original: Any = None) -> Any:
    """Return an empty action, or a copy of `original`."""
    action = original.copy() if original else bpy.data.actions.new(name)
    undo.callback(bpy.data.actions.remove, action)
    action.use_fake_user = False
    if action.asset_data:
        action.asset_clear()
    # An action that the transaction deletes may have the name until then.
    undo.on_commit(setattr, action, "name", name)
    return action


def switch_action(block: Any, action: Any, slot: str | None, undo: ExitStack) -> None:
    """Make a slot of an action, or nothing, a data-block's active action."""
    animation = animation_of(block, undo)
    if animation.use_tweak_mode:
        raise TransferError(f"A strip of '{block.name}' is being tweaked; leave that mode in the NLA editor")
    undo.callback(assign_action, block, animation.action, slot_name(animation))
    assign_action(block, action, slot)


def add_track(animation: Any, name: str, undo: ExitStack) -> Any:
    """Return a new NLA track on top. Left to itself, Blender puts one above the active track."""
    tracks = animation.nla_tracks
    track = tracks.new(prev=tracks[-1] if tracks else None)
    undo.callback(tracks.remove, track)
    track.name = name
    return track


def leave_tweak_mode(block: Any, undo: ExitStack) -> None:
    """While a strip is tweaked, its action stands in for the active one, under the strip's own timing."""
    if block.animation_data and block.animation_data.use_tweak_mode:
        assign(block.animation_data, "use_tweak_mode", False, undo)


def fork_action(block: Any, name: str, dropped_paths: Collection[str], undo: Transaction) -> Any:
    """Give a data-block a copy of its active action without the curves on `dropped_paths`, and return the copy."""
    original, slot = animation_of(block, undo).action, slot_name(block.animation_data)
    switch_action(block, fork := new_action(name, undo, original), slot, undo)
    curves = curves_of(block)
    for curve in [each for each in curves if each.data_path in dropped_paths]:
        curves.remove(curve)
    return fork


def keep_in_file(block: Any) -> None:
    """Give a data-block that nothing uses a fake user, without which Blender would not save it."""
    if not (block.users or block.library):
        block.use_fake_user = True


def transform_of(obj: Any) -> dict[str, Any]:
    """Return an object's location and rotation by property name. The mode is first: setting it converts the rest."""
    return {"rotation_mode": obj.rotation_mode} | {path: getattr(obj, path)[:] for path in sorted(TRANSFORM_PATHS)}


def set_transform(obj: Any, values: dict[str, Any], undo: ExitStack) -> None:
    """Set those of the properties in `transform_of` that `values` has."""

    def apply(settings: dict[str, Any]) -> None:
        for name in transform_of(obj):
            if name in settings:
                setattr(obj, name, settings[name])

    undo.callback(apply, transform_of(obj))
    apply(values)


def reparent(obj: Any, parent: Any, kind: str, bone: str, inverse: Any, undo: ExitStack) -> None:
    """Set an object's parent, parent type, parent bone and parent inverse, of which each resets the later ones."""

    def apply(*values: Any) -> None:
        obj.parent, obj.parent_type, obj.parent_bone, obj.matrix_parent_inverse = values

    undo.callback(apply, obj.parent, obj.parent_type, obj.parent_bone, obj.matrix_parent_inverse.copy())
    apply(parent, kind, bone, inverse)
