"""A head whose shape keys are keyframed, driven and on a strip. It needs only bpy, so any Blender can make it."""

import bpy
import numpy as np

BLINK, JAW = 'blink "left" \\ é', "jawOpen"
NAMES = [BLINK, "eyeBlinkRight", JAW, "mouthPucker", "mouthSmileLeft"]
ACTIONS = ["eyeBlinkLeft", *NAMES[1:]]


def linked(name, data):
    obj = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(obj)
    return obj


def add_head(name, vertices, faces):
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(vertices.tolist(), [], faces.tolist())
    return linked(name, mesh)


def add_rig(obj):
    active, rig = bpy.context.view_layer.objects.active, linked(f"{obj.name} Rig", bpy.data.armatures.new(obj.name))
    bpy.context.view_layer.objects.active = rig
    bpy.ops.object.mode_set(mode="EDIT")
    rig.data.edit_bones.new("Jaw").tail = (0, 1, 0)
    bpy.ops.object.mode_set(mode="OBJECT")
    bpy.context.view_layer.objects.active = active
    obj.modifiers.new("Armature", "ARMATURE").object = rig
    return rig


def keyframe(owner, path, points):
    for frame, value in points:
        setattr(owner, path, value)
        owner.keyframe_insert(path, frame=frame)


def add_keyed_head(name, vertices, faces, actions):
    obj = add_head(name, vertices, faces)
    obj.shape_key_add(name="Basis")
    blink, follower, jaw, pucker, smile = keys = [obj.shape_key_add(name=each, from_mix=False) for each in NAMES]
    for key, action in zip(keys, ACTIONS, strict=True):
        key.data.foreach_set("co", (vertices + actions[action]).ravel())
        key.value = 0
    jaw.slider_min, jaw.slider_max, smile.value, smile.mute = -0.5, 2, 0.25, True

    keyframe(pucker, "value", [(1, 0), (4, 1), (6, 0)])
    animation = obj.data.shape_keys.animation_data
    strip = animation.nla_tracks.new().strips.new("Kiss", 10, animation.action)
    strip.scale, strip.repeat, strip.extrapolation = 1.5, 2, "NOTHING"
    animation.action = None

    keyframe(blink, "value", [(1, 0), (5, 1), (9, 0)])
    action = animation.action
    curve = (action if hasattr(action, "fcurves") else action.layers[0].strips[0].channelbags[0]).fcurves[0]
    curve.keyframe_points[0].interpolation = "QUAD"
    curve.modifiers.new("CYCLES").cycles_after = 2

    rig = add_rig(obj)
    keyframe(rig.pose.bones["Jaw"], "location", [(1, (0, 0, 0)), (12, (0.45, 0, 0))])
    for key, expression in ((follower, "var / 2"), (jaw, "2 * var")):
        driver = key.driver_add("value").driver
        driver.expression, variable = expression, driver.variables.new()
        read = variable.targets[0]
        if key == follower:
            read.id_type, read.id, read.data_path = "KEY", obj.data.shape_keys, blink.path_from_id("value")
        else:
            variable.type = "TRANSFORMS"
            read.id, read.bone_target, read.transform_space = rig, "Jaw", "LOCAL_SPACE"
    return obj


def values(obj, frames):
    """Each key's value (T, K) as Blender plays it."""
    played = []
    for frame in frames:
        bpy.context.scene.frame_set(int(frame), subframe=frame % 1)
        played.append([key.value for key in obj.data.shape_keys.key_blocks[1:]])
    return np.array(played)


def add_parts(name, head):
    """A head whose teeth and two eyes are objects of their own, each with its origin in its middle."""
    eyes = {f"{side} Eye": head.eyeball(side) for side in ("Left", "Right")}
    objects = []
    for label, kept in ({"Head": head.skin, "Teeth": ~head.skin & ~np.any([*eyes.values()], 0)} | eyes).items():
        part = head.only(kept)
        middle = part.vertices.mean(0) * bool(objects)
        objects.append(add_head(f"{name} {label}", part.vertices - middle, part.faces[::-1]))
        objects[-1].location = middle
    bpy.context.view_layer.update()
    return objects
