"""A description of a whole Blender file, for comparing two of them."""

import bpy
import numpy as np

from blender_addon.scene.compat import action_curves, key_positions, mesh_positions
from tests.scenes import shown

# What differs between two files that are the same to a user.
IGNORED = {"rna_type", "active", "is_active", "select", "persistent_uid", "execution_time", "last_slot_identifier"}
IGNORED |= {"action_slot_handle", "action_slot_handle_tweak_storage", "error_location", "error_rotation", "is_valid"}


def settings(struct):
    """Return every property of a struct but its collections. A data-block stands for its name."""
    found = {}
    for name in (each.identifier for each in struct.bl_rna.properties if each.type != "COLLECTION"):
        value = getattr(struct, name)
        if isinstance(value, bpy.types.ID):
            found[name] = value.name
        elif name not in IGNORED and not isinstance(value, bpy.types.bpy_struct):
            found[name] = value if isinstance(value, str | set | None) else rounded(value)
    return found


def rounded(values):
    return (np.round(np.array(values, float), 4) + 0).tolist()


def curves(action):
    slots = [slot.identifier for slot in action.slots]
    every = [curve for slot in slots for curve in action_curves(action, slot)]
    return {(c.data_path, c.array_index): (c.mute, [rounded(p.co) for p in c.keyframe_points]) for c in every}


def animation(block):
    if not (data := block and block.animation_data):
        return None
    tracks = [(settings(track), list(map(settings, track.strips))) for track in data.nla_tracks]
    return settings(data), tracks, [(each.data_path, each.mute, each.driver.expression) for each in data.drivers]


def describe_object(obj):
    names = "location", "scale", "delta_location", "matrix_basis", "matrix_parent_inverse", "show_only_shape_key"
    state = {name: rounded(getattr(obj, name)) for name in names} | {
        "rotation_mode": obj.rotation_mode,
        "parent": (obj.parent and obj.parent.name, obj.parent_type, obj.parent_bone),
        "data": obj.data and obj.data.name,
        "properties": list(obj.keys()),
        "modifiers": list(map(settings, obj.modifiers)),
        "constraints": list(map(settings, obj.constraints)),
        "animation": animation(obj),
    }
    if obj.type == "MESH":
        keys = obj.data.shape_keys
        state |= {"vertices": rounded(mesh_positions(obj.data)[::40]), "key animation": animation(keys)}
        state["keys"] = keys and [(settings(key), rounded(key_positions(key)[::40])) for key in keys.key_blocks]
    return state


def describe_scene(frames=(1, 3, 5)):
    """Return all data by a readable label, with what each mesh shows on `frames`."""
    meshes = [obj for obj in bpy.context.scene.objects if obj.type == "MESH"]
    state = {(obj.name, "shown"): rounded(shown(obj, frames)[:, ::40]) for obj in meshes}
    for obj in bpy.data.objects:
        state |= {(obj.name, name): value for name, value in describe_object(obj).items()}
    state |= {("action", each.name): (each.use_fake_user, curves(each)) for each in bpy.data.actions}
    state |= {("mesh", each.name): each.use_fake_user for each in bpy.data.meshes}
    return state | {"shape keys": len(bpy.data.shape_keys), "scenes": bpy.data.scenes.keys()}


def differences(one, other):
    return {label: (one.get(label), other.get(label)) for label in one | other if one.get(label) != other.get(label)}
