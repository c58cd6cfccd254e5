"""What an output shows when it is opened or imported again, by Blender's own defaults."""

import bpy
import numpy as np
from scipy.spatial import KDTree

from blender_addon.scene.compat import assign_action, mesh_positions, slots_for
from blender_addon.scene.files import import_objects, open_scene
from blender_addon.scene.objects import evaluated, transformed


def load(path):
    """The meshes that are shown."""
    open_scene(path if path.suffix == ".blend" else None)
    if path.suffix != ".blend":
        import_objects(path)
    return [obj for obj in bpy.context.scene.objects if obj.type == "MESH" and not obj.hide_render]


def play(action):
    """Have an imported glTF play one of its animations."""
    for owner in (*bpy.data.objects, *bpy.data.shape_keys):
        if animation := owner.animation_data:
            strip = animation.nla_tracks[action].strips[0]
            animation.action, animation.action_slot = strip.action, strip.action_slot


def play_take(name):
    """Have an imported FBX play one of its takes, whose actions are called `Owner|Take`."""
    for owner in (*bpy.data.objects, *bpy.data.shape_keys):
        for action in (each for each in bpy.data.actions if each.name.split("|")[:2] == [owner.name, name]):
            assign_action(owner, action, slots_for(action, owner)[0])


def points(objects, frames):
    """All their vertices (T, V, 3), in the world."""
    seen = []
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        shown = map(evaluated, objects)
        seen.append(np.concatenate([transformed(mesh_positions(obj.data), obj.matrix_world) for obj in shown]))
    return np.stack(seen)


def gap(first, second):
    """How far any vertex is from the other's nearest on the same frame. Formats split and reorder vertices."""
    pairs = [*zip(first, second, strict=True), *zip(second, first, strict=True)]
    return max(KDTree(one).query(other)[0].max() for one, other in pairs)
