"""Everything that differs between Blender versions."""

from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

HAS_SLOTS = bpy.app.version >= (4, 4)


def read_floats(items: Any, attribute: str) -> np.ndarray:
    values = np.empty((len(items), 3), np.float32)
    items.foreach_get(attribute, values.ravel())
    return values


def read_integers(items: Any, attribute: str, width: int = 1) -> np.ndarray:
    values = np.empty(width * len(items), np.int32)
    items.foreach_get(attribute, values)
    return values


def corner_vertices(mesh: Any) -> np.ndarray:
    if corners := mesh.attributes.get(".corner_vert"):
        return read_integers(corners.data, "value")
    return read_integers(mesh.loops, "vertex_index")


def mesh_positions(mesh: Any) -> np.ndarray:
    # The attribute reads a hundred times faster, where it exists.
    if position := mesh.attributes.get("position"):
        return read_floats(position.data, "vector")
    return read_floats(mesh.vertices, "co")


def key_points(key: Any) -> Any:
    """A shape key's coordinates, through the faster collection where it exists."""
    return getattr(key, "points", key.data)


def key_positions(key: Any) -> np.ndarray:
    return read_floats(key_points(key), "co")


def curves_of(owner: Any) -> Any:
    """The F-curves that animate a data-block, which must have an action, for writing."""
    animation = owner.animation_data
    if not HAS_SLOTS:
        return animation.action.fcurves
    if animation.action_slot is None:
        animation.action_slot = animation.action.slots.new(owner.id_type, owner.name)
    return _channels(animation.action, animation.action_slot)


def new_curves(action: Any, owner: Any) -> Any:
    """The F-curves of an empty action that is meant for a data-block."""
    if HAS_SLOTS:
        return _channels(action, action.slots.new(owner.id_type, owner.name))
    action.id_root = _kind(owner)
    return action.fcurves


def curves_in(player: Any) -> list[Any]:
    """The F-curves that animation data or a strip plays, for reading."""
    return list(action_curves(player.action, slot_name(player))) if player.action else []


def action_curves(action: Any, slot: str | None) -> Iterator[Any]:
    if not HAS_SLOTS:
        return iter(action.fcurves)
    strips = [strip for layer in action.layers for strip in layer.strips] if slot else []
    return (curve for strip in strips if (bag := strip.channelbag(action.slots[slot])) for curve in bag.fcurves)


def slots_for(action: Any, owner: Any) -> list[str | None]:
    """The action's slots that are for this kind of data-block. Before there were slots, None stands for the action."""
    kind = _kind(owner)
    if not HAS_SLOTS:
        return [None] if action.id_root == kind else []
    slots = [each for each in action.slots if each.target_id_type in (kind, "UNSPECIFIED")]
    return [each.identifier for each in sorted(slots, key=lambda each: each.name_display != owner.name)]


def _kind(owner: Any) -> str:
    return "KEY" if isinstance(owner, bpy.types.Key) else "OBJECT"


def _channels(action: Any, slot: Any) -> Any:
    layer = action.layers[0] if action.layers else action.layers.new("Layer")
    strip = layer.strips[0] if layer.strips else layer.strips.new(type="KEYFRAME")
    return strip.channelbag(slot, ensure=True).fcurves


def slot_name(player: Any) -> str | None:
    slot = getattr(player, "action_slot", None)
    return slot and slot.identifier


def assign_slot(strip: Any) -> None:
    """Have a strip play its action's only slot."""
    if HAS_SLOTS:
        strip.action_slot = strip.action.slots[0]


def assign_action(owner: Any, action: Any, slot: str | None) -> None:
    animation = owner.animation_data_create()
    animation.action = action
    if slot and action:
        animation.action_slot = action.slots[slot]
