"""Light the demo's scene, and film it."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np
from mathutils import Vector
from PIL import Image

from blender_addon.scene.objects import current_scene
from scripts.demo.objects import add_mesh


def add_set(look_at: tuple[float, float, float], view: tuple[float, float, float]) -> None:
    """A floor, daylight, and a camera that stands at `view` from what it looks at."""
    scene = current_scene()
    corners = np.array([(-50, -50, 0), (50, -50, 0), (50, 50, 0), (-50, 50, 0)])
    add_mesh("Floor", corners, np.array([[0, 1, 2, 3]]), (0.75, 0.75, 0.75))
    scene.world = bpy.data.worlds.new("Sky")
    sky: Any = scene.world.node_tree
    sky.nodes["Background"].inputs["Color"].default_value = (0.55, 0.55, 0.55, 1)
    for material in list[Any](bpy.data.materials):  # Cycles does not read the viewport's colour.
        material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = material.diffuse_color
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


def film(path: Path) -> None:
    """Render the scene's frames to a looping GIF."""
    scene = current_scene()
    with TemporaryDirectory() as folder:
        scene.render.filepath = f"{folder}/"
        bpy.ops.render.render(animation=True)
        first, *others = (Image.open(file).convert("RGB") for file in sorted(Path(folder).iterdir()))
        first.save(path, save_all=True, append_images=others, duration=1000 // scene.render.fps, loop=0)
