"""Everything that differs between Blender versions."""

from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

HAS_SLOTS = bpy.app.version >= (4, 4)
# Each field's width and type, in an order in which setting one undoes no earlier one.
KEYFRAME_FIELDS = {
    "interpolation": (1, np.int32), "easing": (1, np.int32), "type": (1, np.int32),
    "handle_left_type": (1, np.int32), "handle_right_type": (1, np.int32),
    "co": (2, np.float32), "handle_left": (2, np.float32), "handle_right": (2, np.float32),
    "amplitude": (1, np.float32), "back": (1, np.float32), "period": (1, np.float32),
}  # fmt: skip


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
    """Return a shape key's coordinates, through the faster collection where it exists."""
    return getattr(key, "points", key.data)


def key_positions(key: Any) -> np.ndarray:
    return read_floats(key_points(key), "co")


def mesh_shapes(mesh: Any) -> list[np.ndarray]:
    """Return a mesh's own positions (V, 3), and then those of each of its shape keys."""
    return [mesh_positions(mesh), *map(key_positions, mesh.shape_keys.key_blocks if mesh.shape_keys else ())]


def set_shapes(mesh: Any, shapes: list[np.ndarray]) -> None:
    """Set the positions that `mesh_shapes` returns."""
    keys = map(key_points, mesh.shape_keys.key_blocks if mesh.shape_keys else ())
    for points, shape in zip((mesh.vertices, *keys), shapes, strict=True):
        points.foreach_set("co", shape.astype(np.float32).ravel())
    mesh.update()


def clear_shape_keys(obj: Any) -> None:
    """Blender 4 leaves the keys' data-block behind, and then refuses to save the file once their mesh is gone."""
    if keys := obj.data.shape_keys:
        address = keys.as_pointer()
        obj.shape_key_clear()
        bpy.data.batch_remove([each for each in bpy.data.shape_keys if each.as_pointer() == address])


def keyframe_values(curve: Any, field: str) -> np.ndarray:
    """Return one field of all of an F-curve's keyframes, flattened."""
    width, kind = KEYFRAME_FIELDS[field]
    values = np.empty(len(curve.keyframe_points) * width, kind)
    curve.keyframe_points.foreach_get(field, values)
    return values


def curves_of(owner: Any) -> Any:
    """Return the F-curves that animate a data-block, which must have an action, for writing."""
    animation = owner.animation_data
    if not HAS_SLOTS:
        return animation.action.fcurves
    if animation.action_slot is None:
        animation.action_slot = animation.action.slots.new(owner.id_type, owner.name)
    return _channels(animation.action, animation.action_slot)


def new_curves(action: Any, owner: Any) -> Any:
    """Return the F-curves of an empty action that is meant for a data-block."""
    if HAS_SLOTS:
        return _channels(action, action.slots.new(owner.id_type, owner.name))
    action.id_root = _kind(owner)
    return action.fcurves


def group_curves(curves: list[Any], name: str) -> None:
    """Put F-curves of one slot into a new channel group."""
    if not curves:
        return
    holder = action = curves[0].id_data
    if HAS_SLOTS:
        holder = next(bag for bag in action.layers[0].strips[0].channelbags if curves[0] in bag.fcurves[:])
    group = holder.groups.new(name)
    for curve in curves:
        curve.group = group


def curves_in(player: Any) -> list[Any]:
    """Return the F-curves that animation data or a strip plays, for reading."""
    return list(action_curves(player.action, slot_name(player))) if player.action else []


def action_curves(action: Any, slot: str | None) -> Iterator[Any]:
    if not HAS_SLOTS:
        return iter(action.fcurves)
    strips = [strip for layer in action.layers for strip in layer.strips] if slot else []
    return (curve for strip in strips if (bag := strip.channelbag(action.slots[slot])) for curve in bag.fcurves)


def slots_for(action: Any, owner: Any) -> list[str | None]:
    """Return the action's slots for this kind of data-block. Before Blender 4.4, None stands for the action."""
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


def slot_handle(player: Any) -> int:
    """Return the number of the slot that animation data or a strip plays. Unlike its name, that never changes."""
    return getattr(player, "action_slot_handle", 0)


def first_slot_handle(action: Any) -> int:
    return action.slots[0].handle if HAS_SLOTS and action.slots else 0


def slot_by_handle(action: Any, handle: int) -> str | None:
    return next((each.identifier for each in getattr(action, "slots", ()) if each.handle == handle), None)


def assign_strip_action(strip: Any, action: Any, slot: str | None = None) -> None:
    """Have a strip play a slot of an action, by default the first."""
    strip.action = action
    if HAS_SLOTS:
        strip.action_slot = action.slots[slot or 0]


def assign_action(owner: Any, action: Any, slot: str | None) -> None:
    animation = owner.animation_data_create()
    animation.action = action
    if slot and action:
        animation.action_slot = action.slots[slot]
