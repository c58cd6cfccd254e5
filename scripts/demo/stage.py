"""Light the demo's scene, and film it."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector
from PIL import Image, ImageDraw

from blender_addon.scene.objects import current_scene
from scripts.demo.objects import add_mesh

# The skeleton is drawn this many times larger and scaled down, which smooths its lines.
OVERSAMPLING = 3
BONE_COLOUR, OUTLINE = (255, 235, 90), (30, 30, 30)


def add_set(look_at: tuple[float, float, float], view: tuple[float, float, float]) -> None:
    """A floor, daylight, and a camera that stands at `view` from what it looks at."""
    scene = current_scene()
    corners = np.array([(-50, -50, 0), (50, -50, 0), (50, 50, 0), (-50, 50, 0)])
    add_mesh("Floor", corners, np.array([[0, 1, 2, 3]]), (0.75, 0.75, 0.75))
    scene.world = bpy.data.worlds.new("Sky")
    sky: Any = scene.world.node_tree
    sky.nodes["Background"].inputs["Color"].default_value = (0.55, 0.55, 0.55, 1)
    for material in list[Any](bpy.data.materials):  # Cycles does not read the viewport's colour.
        if shader := material.node_tree.nodes.get("Principled BSDF"):
            shader.inputs["Base Color"].default_value = material.diffuse_color
    light: Any = bpy.data.lights.new("Sun", "SUN")
    light.energy = 2.2
    sun, camera = bpy.data.objects.new("Sun", light), bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    sun.rotation_euler = (0.8, 0, 0.5)
    camera.location = Vector(look_at) + Vector(view)
    camera.rotation_euler = Vector(view).to_track_quat("Z", "Y").to_euler()
    for obj in (sun, camera):
        scene.collection.objects.link(obj)
    scene.camera = camera
    # Cycles needs no display or graphics driver.
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 16, False
    scene.cycles.max_bounces = 1
    scene.render.resolution_x, scene.render.resolution_y = 480, 320
    scene.view_settings.view_transform = "Standard"


def film(path: Path, rig: Any) -> None:
    """Render the scene's frames to a looping GIF, with an armature's bones drawn on top."""
    scene, pictures = current_scene(), []
    with TemporaryDirectory() as folder:
        scene.render.filepath = f"{folder}/"
        bpy.ops.render.render(animation=True)
        for number, file in enumerate(sorted(Path(folder).iterdir())):
            scene.frame_set(scene.frame_start + number * scene.frame_step)
            pictures.append(_with_bones(Image.open(file).convert("RGBA"), rig).convert("RGB"))
    duration = 1000 * scene.frame_step // scene.render.fps
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=duration, loop=0)


def _with_bones(picture: Image.Image, rig: Any) -> Image.Image:
    scene, layer = current_scene(), Image.new("RGBA", (OVERSAMPLING * picture.width, OVERSAMPLING * picture.height))

    def spot(point: Vector) -> tuple[float, float]:
        seen = world_to_camera_view(scene, scene.camera, rig.matrix_world @ point)
        return seen.x * layer.width, (1 - seen.y) * layer.height

    draw = ImageDraw.Draw(layer)
    for colour, width in ((OUTLINE, 3 * OVERSAMPLING), (BONE_COLOUR, round(1.5 * OVERSAMPLING))):
        for bone in rig.pose.bones:
            for end in [child.head for child in bone.children] or [bone.tail]:
                draw.line([spot(bone.head), spot(end)], colour, width)
            draw.circle(spot(bone.head), 0.5 * width + OVERSAMPLING, colour)
    return Image.alpha_composite(picture, layer.resize(picture.size, Image.Resampling.LANCZOS))
