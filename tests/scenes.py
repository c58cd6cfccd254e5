"""Blender scenes for tests, and what they show."""

import bpy
import numpy as np
from mathutils import Matrix

from blender_addon.scene.compat import curves_in
from blender_addon.scene.read.source import read_vertices
from scripts.demo.objects import add_mesh
from tests.key_scenes import linked


def shown(obj, frames):
    """World-space vertices (T, V, 3), as Blender evaluates them."""
    vertices = []
    for frame in frames:
        bpy.context.scene.frame_set(int(frame), subframe=frame % 1)
        vertices.append(read_vertices(obj))
    return np.stack(vertices)


def snapshot():
    """All that a transfer may touch."""

    def paths(owner):
        return [curve.data_path for curve in curves_in(owner.animation_data)], len(owner.animation_data.nla_tracks)

    def described(obj):
        keys = getattr(obj.data, "shape_keys", None)
        return (
            np.array(obj.matrix_basis).tolist(),
            obj.rotation_mode,
            (obj.data and obj.data.name, obj.parent and obj.parent.name, obj.parent_type),
            list(obj.keys()),
            [obj.animation_data and obj.animation_data.action, keys and keys.animation_data and paths(keys)],
            keys and keys.key_blocks.keys(),
            [modifier.show_viewport for modifier in obj.modifiers],
        )

    blocks = [kind.keys() for kind in (bpy.data.meshes, bpy.data.actions, bpy.data.shape_keys, bpy.data.scenes)]
    return {obj.name: described(obj) for obj in bpy.data.objects}, blocks, bpy.context.scene.frame_current


def select(*objects):
    """The last becomes the active one."""
    for obj in bpy.context.scene.objects:
        obj.select_set(obj in objects)
    bpy.context.view_layer.objects.active = objects[-1] if objects else None


def hang(obj, parent, bone=""):
    """Parent an object where it stands, to a bone as that is at rest."""
    obj.parent = parent
    if bone:
        rest = parent.data.bones[bone]
        obj.parent_type, obj.parent_bone = "BONE", bone
        obj.matrix_parent_inverse = (rest.matrix_local @ Matrix.Translation((0, rest.length, 0))).inverted()


def split(name, figure, selections, rig=None):
    """An object for each selection of faces, in turn on each of the rig's bones."""
    parts = []
    for index, chosen in enumerate(selections):
        used, faces = np.unique(figure.faces[chosen], return_inverse=True)
        parts.append(add_mesh(f"{name} {index:02}", figure.vertices[used], faces.reshape(-1, 3)))
        if rig:
            hang(parts[-1], rig, figure.bones[index])
    return parts


def add_stick(name, start, end, parent, bone=""):
    corners = np.array([start, np.add(start, (0.03, 0, 0)), np.add(start, (0, 0, 0.03)), end])
    hang(obj := add_mesh(name, corners, np.array([(0, 1, 2), (0, 3, 1), (1, 3, 2), (2, 3, 0)])), parent, bone)
    return obj


def add_rigged(name, figure):
    """A figure on an armature, with the actions Kick (frames 3 to 9) and Wave (1 to 5, assigned)."""
    obj = add_mesh(name, figure.vertices, figure.faces)
    select(rig := linked(f"{name} Rig", bpy.data.armatures.new(name)))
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


def add_half(name, figure):
    """The figure's left half, under a Mirror modifier."""
    (obj,) = split(name, figure, [(figure.vertices[figure.faces][..., 0] > -1e-6).all(1)])
    obj.name = name
    obj.modifiers.new("Mirror", "MIRROR")
    return obj


def add_performer(figure):
    """A rigged source that waves on frames 1 to 5, while its rig's object turns and travels."""
    source = add_rigged("Source", figure)
    rig = source.parent
    for frame, rig.location, rig.rotation_euler in ((1, (0, 0, 0), (0, 0, 0)), (5, (0.5, -1, 0), (0, 0, 1))):
        rig.keyframe_insert("location", frame=frame)
        rig.keyframe_insert("rotation_euler", frame=frame)
    bpy.context.scene.frame_set(1)
    return source


def transfer(*objects):
    select(*objects)
    assert bpy.ops.dilo.transfer() == {"FINISHED"}


def remove(*objects):
    select(*objects)
    assert bpy.ops.dilo.remove() == {"FINISHED"}


def push_down(block):
    """Move the active action onto a new NLA track, and return the track."""
    animation = block.animation_data
    track = animation.nla_tracks.new()
    strip = track.strips.new(animation.action.name, int(animation.action.frame_range[0]), animation.action)
    strip.action_slot, animation.action = animation.action_slot, None
    return track


def drive(owner, path, expression, index=-1):
    (curve := owner.driver_add(path, index)).driver.expression = expression
    return curve


def choose_actions(*names):
    settings = bpy.context.scene.dilo
    settings.frames = "ACTIONS"
    settings.actions.clear()
    for name in names:
        settings.actions.add().name = name


def save_and_reopen(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    bpy.ops.wm.open_mainfile(filepath=str(path))
