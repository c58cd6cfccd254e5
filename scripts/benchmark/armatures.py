"""What a new armature's exports weigh and keep.

.venv-blender/bin/python -m scripts.benchmark.armatures CLIPS.glb

CLIPS is an artist's rigged character with many actions, which are transferred onto that same character.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np
from scipy.spatial import KDTree

from blender_addon.batch.jobs import Input, Job, Settings
from blender_addon.batch.transfer import run_job
from blender_addon.client.backend import connector
from blender_addon.scene.characters import character_from
from blender_addon.scene.compat import assign_action, assign_strip_action, slots_for
from blender_addon.scene.files import frame_rate, import_objects, open_scene, set_frame_rate
from blender_addon.scene.objects import current_scene, scene_object
from blender_addon.scene.read.source import read_vertices
from blender_addon.scene.timeline import set_frame
from blender_addon.scene.vertex_groups import read_weights

LIMBS = [side + limb for side in ("Left", "Right") for limb in ("UpperArm", "LowerArm", "UpperLeg", "LowerLeg")]
BLENDED_PAIRS = 10


def exports(clips: Path, folder: Path) -> None:
    character, files = Input(clips.stem, clips), [folder / f"out{suffix}" for suffix in (".glb", ".fbx")]
    outcome = run_job(Job(None, character, (character,), tuple(files), Settings(actions=("*",), armature=True)))
    # The scene still holds the result.
    parts = [obj for obj in current_scene().objects if obj.type == "MESH" and not obj.hide_render]
    clips_frames = [(clip, [0, len(clip.span) // 2, len(clip.span) - 1]) for clip in outcome.clips]
    baked = [_points(parts, clip.span[at]) for clip, frames in clips_frames for at in frames]
    height = np.ptp(_points(parts, None)[:, 2])
    print(f"{len(outcome.clips)} clips; the artist's file has {clips.stat().st_size:,} bytes")
    for file in files:
        open_scene(None)
        set_frame_rate(outcome.rate)
        parts = list(map(scene_object, character_from(file.name, import_objects(file)).parts))
        rig, shown = parts[0].find_armature(), []
        rig.animation_data.use_nla = False
        actions = {action.name.split("|")[file.suffix == ".fbx"]: action for action in bpy.data.actions}
        for clip, frames in clips_frames:
            action = actions[str(clip.take.action)]
            assign_action(rig, action, slots_for(action, rig)[0])
            shown += [_points(parts, action.frame_range[0] + at * frame_rate() / outcome.rate) for at in frames]
        gap = max(KDTree(one).query(other)[0].max() for one, other in zip(baked, shown, strict=True)) / height
        bare = sum(len(obj.data.vertices) - len(set(_weights(obj).vertices)) for obj in parts)
        print(
            f"{file.suffix}: {file.stat().st_size:,} bytes ({file.stat().st_size / clips.stat().st_size:.2f} times), "
            f"{gap:.4%} of the height from the bake, {bare} vertices without weights, "
            f"blended limbs within {_blended(max(parts, key=lambda obj: len(obj.data.vertices)), [*actions.values()])}"
        )


def _points(parts: list[Any], frame: float | None) -> np.ndarray:
    """Return the vertices (V, 3) on a frame, or else at rest."""
    parts[0].find_armature().data.pose_position = "REST" if frame is None else "POSE"
    set_frame(current_scene(), frame or 0)
    return np.concatenate(list(map(read_vertices, parts)))


def _weights(obj: Any) -> Any:
    return read_weights(obj, obj.data, obj.find_armature().data.bones.keys())


def _blended(body: Any, actions: list[Any]) -> str:
    """Return how far limbs change their length in even blends of two actions: between joints, and along the skin."""
    rig, rest, weights = body.find_armature(), _points([body], None), _weights(body)
    bones, ends = [rig.pose.bones[name] for name in LIMBS], []
    for bone in bones:
        own = weights.vertices[(weights.bones == rig.data.bones.find(bone.name)) & (weights.weights > 0.5)]
        along = rest[own] @ np.array(rig.matrix_world.to_3x3() @ (bone.children[0].head - bone.head))
        ends.append([own[along <= np.quantile(along, 0.25)], own[along >= np.quantile(along, 0.75)]])

    def lengths(points: np.ndarray) -> np.ndarray:
        skin = [np.linalg.norm(points[near].mean(0) - points[far].mean(0)) for near, far in ends]
        return np.array([[(bone.children[0].head - bone.head).length for bone in bones], skin])

    at_rest, animation, changes = lengths(rest), rig.animation_data, []
    for track in list(animation.nla_tracks):
        animation.nla_tracks.remove(track)
    strip = animation.nla_tracks.new().strips.new("Below", 0, actions[0])
    animation.use_nla = True
    for below, above in np.random.default_rng(0).permutation(len(actions))[: 2 * BLENDED_PAIRS].reshape(-1, 2):
        assign_strip_action(strip, actions[below])
        assign_action(rig, actions[above], slots_for(actions[above], rig)[0])
        for frame in (3, 9, 15):
            changes.append([lengths(_points([body], frame)) / at_rest - 1 for _ in _influences(animation)])
    (joints, skin), *alone = np.abs(changes).max((0, 3))
    return f"{joints:.3%} between joints and {skin:.2%} along the skin, where the clips alone have {np.max(alone):.2%}"


def _influences(animation: Any) -> Iterator[None]:
    """Play the even blend, and then each of its two clips."""
    for animation.action_influence in (0.5, 0, 1):
        yield


def main(clips: str) -> None:
    with TemporaryDirectory() as folder:
        try:
            exports(Path(clips).resolve(), Path(folder))
        finally:
            connector.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
