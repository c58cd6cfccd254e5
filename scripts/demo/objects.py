"""Put meshes and clips into a Blender scene."""

from typing import TYPE_CHECKING, Any

import bpy
import numpy as np

from blender_addon.scene.objects import current_scene

if TYPE_CHECKING:  # The tests also import this module in a Blender that has no SciPy.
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


def add_clip(name: str, clip: "Clip", colour: tuple[float, ...] = (0.8, 0.8, 0.8), frames: range | None = None) -> Any:
    """A mesh that plays the clip on `frames`, or else from frame 1, with a shape key per frame."""
    obj = add_mesh(name, clip.vertices[0] if clip.rest is None else clip.rest, clip.faces, colour)
    obj.shape_key_add(name="Basis")
    frames = frames or range(1, len(clip.vertices) + 1)
    for number, (frame, vertices) in enumerate(zip(frames, clip.vertices, strict=True)):
        key = obj.shape_key_add(name=f"Frame {frame}", from_mix=False)
        key.data.foreach_set("co", vertices.ravel())
        for neighbour in frames[max(number - 1, 0) : number + 2]:
            key.value = float(neighbour == frame)
            key.keyframe_insert("value", frame=neighbour)
    return obj
