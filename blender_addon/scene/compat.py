"""Everything that differs between Blender versions."""

from typing import Any

import bpy
import numpy as np

HAS_SLOTS = bpy.app.version >= (4, 4)


def read_floats(items: Any, attribute: str) -> np.ndarray:
    values = np.empty((len(items), 3), np.float32)
    items.foreach_get(attribute, values.ravel())
    return values


def mesh_positions(mesh: Any) -> np.ndarray:
    # The attribute reads a hundred times faster, where it exists.
    if position := mesh.attributes.get("position"):
        return read_floats(position.data, "vector")
    return read_floats(mesh.vertices, "co")


def key_points(key: Any) -> Any:
    """A shape key's coordinates, through the faster collection where it exists."""
    return getattr(key, "points", key.data)


def curves_of(owner: Any) -> Any:
    """The F-curves that animate a data-block, which must have an action."""
    animation = owner.animation_data
    action = animation.action
    if not HAS_SLOTS:
        return action.fcurves
    if animation.action_slot is None:
        animation.action_slot = action.slots.new(owner.id_type, owner.name)
    layer = action.layers[0] if action.layers else action.layers.new("Layer")
    strip = layer.strips[0] if layer.strips else layer.strips.new(type="KEYFRAME")
    return strip.channelbag(animation.action_slot, ensure=True).fcurves


def slot_name(owner: Any) -> str | None:
    slot = getattr(owner.animation_data, "action_slot", None)
    return slot and slot.identifier


def assign_action(owner: Any, action: Any, slot: str | None) -> None:
    animation = owner.animation_data_create()
    animation.action = action
    if slot and action:
        animation.action_slot = action.slots[slot]


def play_action(owner: Any, action: Any) -> bool:
    """Make `action` the only animation of a data-block, if it has curves for that kind of data-block."""
    kind = "KEY" if isinstance(owner, bpy.types.Key) else "OBJECT"
    slot = None
    if HAS_SLOTS:
        slots = [each for each in action.slots if each.target_id_type in (kind, "UNSPECIFIED")]
        if not slots:
            return False
        slot = max(slots, key=lambda each: each.name_display == owner.name).identifier
    elif action.id_root != kind:
        return False
    assign_action(owner, action, slot)
    owner.animation_data.use_nla = False
    return True


def import_file(path: str, suffix: str) -> None:
    operators = {
        ".glb": ["import_scene.gltf"],
        ".gltf": ["import_scene.gltf"],
        ".fbx": ["import_scene.fbx"],
        ".obj": ["wm.obj_import"],
        ".ply": ["wm.ply_import", "import_mesh.ply"],
        ".stl": ["wm.stl_import"],
        ".abc": ["wm.alembic_import"],
        ".dae": ["wm.collada_import"],
    } | {usd: ["wm.usd_import"] for usd in (".usd", ".usda", ".usdc", ".usdz")}
    for name in operators.get(suffix, []):
        module, _, function = name.partition(".")
        if function in dir(getattr(bpy.ops, module)):
            getattr(getattr(bpy.ops, module), function)(filepath=path)
            return
    raise RuntimeError(f"this Blender has no importer for '{suffix}' files")


def export_selected_glb(path: str) -> None:
    """Export the selection with its shape keys and object motion as one animation."""
    export: Any = bpy.ops.export_scene.gltf
    known = export.get_rna_type().properties
    one_animation: dict[str, Any] = (
        {"export_animation_mode": "ACTIVE_ACTIONS"}
        if "export_animation_mode" in known
        else {"export_nla_strips": False}
    )
    # glTF ignores the transform of a skinned node, which would lose the root motion.
    export(filepath=path, export_format="GLB", use_selection=True, export_skins=False, **one_animation)
