"""Give a still .glb an animation for each clip.

Blender's exporter splits clips by object or joins them all, and differently in each version.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from bpy_extras.io_utils import axis_conversion

from ..motion.quaternions import continuous, matrix_to_quaternion
from ..motion.thinning import simplified
from ..scene.objects import current_scene, evaluated, shape_keys
from ..scene.rig.armature import pose_matrices
from ..scene.timeline import keeping_frame, set_frame
from .glb import Channel, Glb
from .jobs import Clip
from .timing import Limits, key_rate

Y_UP = np.array(axis_conversion(to_forward="-Z", to_up="Y").to_4x4())
DEFAULTS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


class Node(NamedTuple):
    """A node's number and its parent's, or -1, and the object that it is or whose `bone`, by its index, it is."""

    number: int
    parent: int
    obj: Any
    bone: int | None


def animate_glb(path: Path, clips: list[Clip], limits: Limits) -> None:
    """Add an animation for each clip, at the times in seconds that its action has in the source."""
    glb = Glb(path)
    nodes = [node for root in glb.tree["scenes"][0]["nodes"] for node in _nodes(glb, root, None)]
    worlds, weights = _sampled(glb, nodes, [frame for clip in clips for frame in clip.span])
    tracks = [(node, *track) for node in nodes for track in _tracks(glb, node, worlds)]
    if has_bones := any(node.bone is not None for node in nodes):
        # An animation needs a channel, even if nothing moves.
        tracks = [each for each in tracks if _leaves_rest(glb, *each, limits)] or tracks[:1]
    end = 0
    for clip in clips:
        frames, rows = np.array(clip.take.times), slice(end, end := end + len(clip.span))
        times = (frames - min(frames[0], 0)) / key_rate()
        channels: list[Channel] = []
        for node, kind, values in tracks:
            own = values[None, rows]
            kept = simplified(times, own, _limit(kind, limits), kind == "rotation")[0] if has_bones else slice(None)
            channels.append((node.number, kind, times[kept], own[0, kept]))
        channels += [(number, "weights", times, values[rows]) for number, values in weights.items()]
        glb.add_animation(clip.take.action or "Animation", channels)
    path.write_bytes(glb.packed())


def _nodes(glb: Glb, number: int, parent: Node | None) -> Iterator[Node]:
    """Yield a node and all below it. One that the exporter made up, such as a bone for vertices without any, stays."""
    stored, rig = glb.tree["nodes"][number], parent and parent.obj.type == "ARMATURE" and parent.obj
    # An object may have a bone's name. Older exporters write no skin for an armature that only carries objects.
    skins = glb.tree.get("skins")
    is_joint = any(number in skin["joints"] for skin in skins) if skins else "mesh" not in stored
    if parent and rig and is_joint and stored["name"] in rig.pose.bones:
        node = Node(number, parent.number, rig, rig.pose.bones.find(stored["name"]))
    elif obj := current_scene().objects.get(stored["name"]):
        node = Node(number, parent.number if parent else -1, obj, None)
    else:
        return
    yield node
    for child in stored.get("children", ()):
        yield from _nodes(glb, child, node)


def _sampled(glb: Glb, nodes: list[Node], frames: list[float]) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
    """Return each node's world matrices (T, 4, 4) in glTF's axes, and the weights (T, K) of any morph targets."""
    meshes = {
        node: glb.tree["meshes"][own["mesh"]] for node in nodes if "mesh" in (own := glb.tree["nodes"][node.number])
    }
    keys = {
        node.number: [shape_keys(node.obj)[name] for name in mesh["extras"]["targetNames"]]
        for node, mesh in meshes.items()
        if mesh.get("weights")
    }
    places: dict[Any, list[np.ndarray]] = {node.obj: [] for node in nodes}
    poses: dict[Any, list[np.ndarray]] = {node.obj: [] for node in nodes if node.bone is not None}
    values: dict[int, list[list[float]]] = {number: [] for number in keys}
    with keeping_frame() as scene:
        for frame in frames:
            set_frame(scene, frame)
            for obj, own in places.items():
                own.append(Y_UP @ np.array(obj.matrix_world))
            for rig, own in poses.items():
                own.append(pose_matrices(evaluated(rig)))
            for number, own_keys in keys.items():
                values[number].append([key.value for key in own_keys])
    stacked, bones = ({obj: np.array(own) for obj, own in each.items()} for each in (places, poses))
    # An object's own axes become glTF's too, and a bone's stay as they are.
    worlds = {
        node.number: stacked[node.obj] @ (Y_UP.T if node.bone is None else bones[node.obj][:, node.bone])
        for node in nodes
    }
    return worlds, {number: np.array(own) for number, own in values.items()}


def _tracks(glb: Glb, node: Node, worlds: dict[int, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each property of a node's transform, with its values (T, N)."""
    if "skin" in glb.tree["nodes"][node.number]:  # Only its bones move it.
        return
    local = np.linalg.pinv(worlds[node.parent]) @ worlds[node.number] if node.parent >= 0 else worlds[node.number]
    scales = np.linalg.norm(local[:, :3, :3], axis=1) * np.where(np.linalg.det(local) < 0, -1, 1)[:, None]
    turns = continuous(np.roll(matrix_to_quaternion(local[:, :3, :3] / np.where(scales, scales, 1)[:, None]), -1, 1))
    yield from zip(DEFAULTS, (local[:, :3, 3], turns, scales), strict=True)


def _leaves_rest(glb: Glb, node: Node, kind: str, values: np.ndarray, limits: Limits) -> bool:
    rest = np.array(glb.tree["nodes"][node.number].get(kind, DEFAULTS[kind]))
    rest = -rest if kind == "rotation" and rest @ values[0] < 0 else rest
    return bool(np.abs(values - rest).max() > _limit(kind, limits))


def _limit(kind: str, limits: Limits) -> float:
    """A quaternion moves half as far as its angle."""
    return {"translation": limits.distance, "rotation": limits.angle / 2, "scale": limits.angle}[kind]
