"""Blender scenes for tests, and what they show."""

import bpy
import numpy as np

from blender_addon.scene.source import read_vertices
from scripts.demo.objects import add_mesh


def shown(obj, frames):
    """World-space vertices (T, V, 3), as Blender evaluates them."""
    vertices = []
    for frame in frames:
        bpy.context.scene.frame_set(int(frame), subframe=frame % 1)
        vertices.append(read_vertices(obj))
    return np.stack(vertices)


def snapshot():
    """All that a transfer may touch."""

    def described(obj):
        keys = getattr(obj.data, "shape_keys", None)
        return (
            np.array(obj.matrix_basis).tolist(),
            obj.rotation_mode,
            list(obj.keys()),
            [obj.animation_data and obj.animation_data.action, keys and keys.animation_data],
            keys and keys.key_blocks.keys(),
            [modifier.show_viewport for modifier in obj.modifiers],
        )

    blocks = [kind.keys() for kind in (bpy.data.meshes, bpy.data.actions, bpy.data.shape_keys)]
    return {obj.name: described(obj) for obj in bpy.data.objects}, blocks, bpy.context.scene.frame_current


def select(source, target):
    for obj in bpy.context.scene.objects:
        obj.select_set(obj in (source, target))
    bpy.context.view_layer.objects.active = target


def add_rigged(name, figure):
    """A figure on an armature, with the actions Kick (frames 3 to 9) and Wave (1 to 5, assigned)."""
    obj = add_mesh(name, figure.vertices, figure.faces)
    rig = bpy.data.objects.new(f"{name} Rig", bpy.data.armatures.new(name))
    bpy.context.scene.collection.objects.link(rig)
    select(rig, rig)
    bpy.ops.object.mode_set(mode="EDIT")
    for index, (bone, joint, parent) in enumerate(zip(figure.bones, figure.joints, figure.parents, strict=True)):
        edited = rig.data.edit_bones.new(bone)
        edited.head, edited.tail = joint, np.add(joint, (0, 0.1, 0))
        edited.parent = rig.data.edit_bones[figure.bones[parent]] if parent >= 0 else None
        obj.vertex_groups.new(name=bone).add(np.flatnonzero(figure.weights[:, index]).tolist(), 1, "REPLACE")
    bpy.ops.object.mode_set(mode="OBJECT")
    obj.parent = obj.modifiers.new("Armature", "ARMATURE").object = rig
    for action, bone, frames, angles in (
        ("Kick", "LeftUpLeg", (3, 9), (-1.2, 0, 0)),
        ("Wave", "RightArm", (1, 5), (0, 1, 0)),
    ):
        rig.animation_data_create().action = None
        posed = rig.pose.bones[bone]
        posed.rotation_mode = "XYZ"
        for frame, posed.rotation_euler in zip(frames, ((0, 0, 0), angles), strict=True):
            posed.keyframe_insert("rotation_euler", frame=frame)
        posed.rotation_euler = (0, 0, 0)
        rig.animation_data.action.name, rig.animation_data.action.use_fake_user = action, True
    return obj
