"""Put meshes and clips into a Blender scene."""

from typing import Any

import bpy
import numpy as np

from blender_addon.scene.objects import current_scene
from dilo_backend.data.mesh import Clip


def add_mesh(name: str, vertices: np.ndarray, faces: np.ndarray, colour: tuple[float, ...] = (0.8, 0.8, 0.8)) -> Any:
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(vertices.tolist(), [], faces.tolist())
    mesh.polygons.foreach_set("use_smooth", [True] * len(faces))
    material: Any = bpy.data.materials.new(name)
    material.diffuse_color = (*colour, 1)
    mesh.materials.append(material)
    obj = bpy.data.objects.new(name, mesh)
    current_scene().collection.objects.link(obj)
    return obj


def add_clip(name: str, clip: Clip, colour: tuple[float, ...] = (0.8, 0.8, 0.8)) -> Any:
    """A mesh that plays the clip from frame 1, with a shape key per frame."""
    obj = add_mesh(name, clip.vertices[0] if clip.rest is None else clip.rest, clip.faces, colour)
    obj.shape_key_add(name="Basis")
    count = len(clip.vertices)
    for frame, vertices in enumerate(clip.vertices, 1):
        key = obj.shape_key_add(name=f"Frame {frame}", from_mix=False)
        key.data.foreach_set("co", vertices.ravel())
        for neighbour in range(max(frame - 1, 1), min(frame + 1, count) + 1):
            key.value = float(neighbour == frame)
            key.keyframe_insert("value", frame=neighbour)
    return obj
