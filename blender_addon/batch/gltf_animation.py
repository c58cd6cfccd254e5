"""Give a still .glb an animation for each clip.

Blender's exporter splits clips by object or joins them all, and differently in each version.
"""

from pathlib import Path
from typing import Any

import numpy as np
from bpy_extras.io_utils import axis_conversion

from ..scene.objects import current_scene, keeping_frame, shape_keys
from ..scene.write.poses import continuous
from .glb import Channel, Glb
from .jobs import Clip

Y_UP = axis_conversion(to_forward="-Z", to_up="Y").to_4x4()
OFFSET_KEY = "DiLO_offset"


def animate_glb(path: Path, clips: list[Clip]) -> None:
    """Each animation has the times that its action has in the source."""
    glb, render = Glb(path.read_bytes()), current_scene().render
    channels, weights = _sampled(glb, [frame for clip in clips for frame in clip.span])
    for mesh, values in weights.items():
        values = _from_zero_to_one(glb, mesh, values)
        channels += [(at, "weights", values) for at, node in enumerate(glb.tree["nodes"]) if node.get("mesh") == mesh]
    end = 0
    for clip in clips:
        frames, rows = np.array(clip.take.frames), slice(end, end := end + len(clip.span))
        times = (frames - min(frames[0], 0)) * render.fps_base / render.fps
        glb.add_animation(
            clip.take.action or "Animation", times, [(at, kind, each[rows]) for at, kind, each in channels]
        )
    path.write_bytes(glb.packed())


def _sampled(glb: Glb, frames: list[int]) -> tuple[list[Channel], dict[int, np.ndarray]]:
    """The nodes' motion, and the weights (T, K) of each mesh that has morph targets."""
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
            scene.frame_set(frame)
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
    local = parent.matrix_world.inverted_safe() @ obj.matrix_world if parent else obj.matrix_world
    location, rotation, scale = (Y_UP @ local @ Y_UP.transposed()).decompose()
    return [*location, *rotation[1:], rotation.w, *scale]


def _from_zero_to_one(glb: Glb, number: int, weights: np.ndarray) -> np.ndarray:
    """The same motion by weights (T, K) from 0 to 1, at the cost of one more key, which is always on.

    glTF allows any weight, but Blender's importer clamps them.
    """
    low = weights.min(0, initial=0)
    span, mesh = weights.max(0, initial=1) - low, glb.tree["meshes"][number]
    if (span == 1).all():
        return weights
    for primitive in mesh["primitives"]:
        offset = {}
        for attribute in ("POSITION", "NORMAL"):
            accessors = [target[attribute] for target in primitive["targets"]]
            morphs = np.stack([glb.array(each) for each in accessors])
            offset[attribute] = glb.add(np.tensordot(low, morphs, 1), "VEC3")
            for accessor, morph in zip(accessors, span[:, None, None] * morphs, strict=True):
                glb.change(accessor, morph)
        primitive["targets"].append(offset)
    weights = np.column_stack([(weights - low) / span, np.ones(len(weights))])
    mesh["weights"] = weights[0].tolist()
    mesh["extras"]["targetNames"].append(OFFSET_KEY)
    return weights
