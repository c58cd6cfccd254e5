"""Give a still .glb an animation for each clip.

Blender's exporter splits clips by object or joins them all, and differently in each version.
"""

from pathlib import Path
from typing import Any

import numpy as np
from bpy_extras.io_utils import axis_conversion

from ..scene.objects import current_scene, shape_keys
from ..scene.timeline import keeping_frame, set_frame
from ..scene.write.poses import continuous
from .glb import Channel, Glb
from .jobs import Clip
from .timing import key_rate

Y_UP = axis_conversion(to_forward="-Z", to_up="Y").to_4x4()


def animate_glb(path: Path, clips: list[Clip]) -> None:
    """Add an animation for each clip, at the times in seconds that its action has in the source."""
    glb = Glb(path)
    channels, weights = _sampled(glb, [frame for clip in clips for frame in clip.span])
    for mesh, values in weights.items():
        channels += [(at, "weights", values) for at, node in enumerate(glb.tree["nodes"]) if node.get("mesh") == mesh]
    end = 0
    for clip in clips:
        frames, rows = np.array(clip.take.times), slice(end, end := end + len(clip.span))
        times = (frames - min(frames[0], 0)) / key_rate()
        glb.add_animation(
            clip.take.action or "Animation", times, [(at, kind, each[rows]) for at, kind, each in channels]
        )
    path.write_bytes(glb.packed())


def _sampled(glb: Glb, frames: list[float]) -> tuple[list[Channel], dict[int, np.ndarray]]:
    """Return the nodes' motion, and the weights (T, K) of each mesh that has morph targets."""
    nodes, meshes = glb.tree["nodes"], glb.tree["meshes"]
    objects = [current_scene().objects[node["name"]] for node in nodes]
    parents = {
        objects[child]: obj for node, obj in zip(nodes, objects, strict=True) for child in node.get("children", ())
    }
    keys = {
        node["mesh"]: [shape_keys(obj)[name] for name in meshes[node["mesh"]]["extras"]["targetNames"]]
        for node, obj in zip(nodes, objects, strict=True)
        if "mesh" in node and meshes[node["mesh"]].get("weights")
    }
    places, values = [], []
    with keeping_frame() as scene:
        for frame in frames:
            set_frame(scene, frame)
            places.append([_place(obj, parents.get(obj)) for obj in objects])
            values.append({mesh: [key.value for key in own] for mesh, own in keys.items()})
    channels: list[Channel] = []
    for at, own in enumerate(np.swapaxes(places, 0, 1)):
        channels += [
            (at, "translation", own[:, :3]),
            (at, "rotation", continuous(own[:, 3:7])),
            (at, "scale", own[:, 7:]),
        ]
    return channels, {mesh: np.array([each[mesh] for each in values]) for mesh in keys}


def _place(obj: Any, parent: Any) -> list[float]:
    """Return a node's translation, quaternion and scale, in glTF's axes and order."""
    local = parent.matrix_world.inverted_safe() @ obj.matrix_world if parent else obj.matrix_world
    location, rotation, scale = (Y_UP @ local @ Y_UP.transposed()).decompose()
    return [*location, *rotation[1:], rotation.w, *scale]
