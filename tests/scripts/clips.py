"""Small files for the batch script: a puppet that swings a leg and an arm in a loop, and a still one."""

import bpy
import numpy as np

from blender_addon.scene.compat import curves_in
from blender_addon.scene.files import open_scene
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from tests.scenes import add_rigged

FIGURE = puppet(2)


def new_scene(rate, first=1, last=250):
    open_scene(None)
    scene = bpy.context.scene
    scene.render.fps, scene.frame_start, scene.frame_end = rate, first, last
    return scene


def add_dancer(frames):
    """Its loop starts and ends at rest, and is at its fastest there."""
    rig = (dancer := add_rigged("Dancer", FIGURE)).parent
    bpy.data.batch_remove(bpy.data.actions)
    for frame, phase in zip(frames, np.linspace(0, 2 * np.pi, len(frames)), strict=True):
        for name, angles in (("LeftUpLeg", (-np.sin(phase), 0, 0)), ("RightArm", (0, np.sin(2 * phase), 0))):
            rig.pose.bones[name].rotation_euler = angles
            rig.pose.bones[name].keyframe_insert("rotation_euler", frame=frame)
    rig.animation_data.action.name = "Loop"
    for point in (point for curve in curves_in(rig.animation_data) for point in curve.keyframe_points):
        point.interpolation = "LINEAR"
    return dancer


def add_hero(name="Hero"):
    return add_mesh(name, FIGURE.vertices, FIGURE.faces)


def save(path):
    """The whole scene, by Blender's own exporters."""
    ops, file = bpy.ops, {"filepath": str(path)}
    {
        ".blend": lambda: ops.wm.save_as_mainfile(**file, copy=True),
        ".glb": lambda: ops.export_scene.gltf(**file),
        ".gltf": lambda: ops.export_scene.gltf(**file, export_format="GLTF_SEPARATE"),
        ".fbx": lambda: ops.export_scene.fbx(**file, bake_anim_use_all_actions=False, bake_anim_use_nla_strips=False),
        ".abc": lambda: ops.wm.alembic_export(**file),
        ".usdc": lambda: ops.wm.usd_export(**file, export_animation=True, export_armatures=False),
        ".obj": lambda: ops.wm.obj_export(**file),
    }[path.suffix]()
    return path
