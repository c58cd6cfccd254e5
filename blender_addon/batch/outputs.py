"""Write a finished transfer. Exporting changes the scene, which is thrown away afterwards."""

import hashlib
import math
from contextlib import nullcontext
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from ..motion.thinning import conversion_limit
from ..scene.files import apply_modifiers_to_keys, armatures_of, export, is_rigged, prepare_export, save_blend
from ..scene.formats import LOOSE_USD
from ..scene.objects import current_scene, evaluated
from ..shared.output import replacing
from .fbx_takes import takes_for
from .gltf_animation import animate_glb
from .jobs import Clip, Job, has_morph_targets, is_blend
from .morph_targets import key_as_poses
from .timing import Limits, scene_frames

BLOCK, VECTOR = 2**20, 12
# Faces, UVs and the like take less room than this many frames.
STATIC_FRAMES = 4


def write_outputs(job: Job, parts: list[Any], clips: list[Clip], tolerance: float) -> None:
    """Morph targets may miss the bake by `tolerance`, a share of the height. The user's scene keeps its range."""
    if not job.scene:
        _show(clips)
    for output in filter(is_blend, job.outputs):
        save_blend(output)
    _show(clips)
    rigged, objects = not job.wants_clips or job.settings.keys_bones or is_rigged(parts), prepare_export(parts)
    for output in job.outputs:
        if not (is_blend(output) or has_morph_targets(output)):
            _export(job, output, objects, clips, rigged)
    if keyed := list(filter(has_morph_targets, job.outputs)):
        if job.wants_clips:
            key_as_poses(parts, [frame for clip in clips for frame in clip.span], tolerance)
        apply_modifiers_to_keys(parts)
        for output in keyed:
            _export(job, output, objects, clips, rigged)


def _export(job: Job, output: Path, objects: list[Any], clips: list[Clip], rigged: bool) -> None:
    suffix, parts = output.suffix.lower(), [obj for obj in objects if obj.type == "MESH"]
    if suffix in LOOSE_USD:
        _unpack_images(parts, output.with_name("textures"))
    # A rig that the transfer did not key may move by drivers, which only Blender's exporter bakes into a .glb.
    has_own_clips = suffix == ".glb" and (job.settings.keys_bones or not rigged)
    limits = _limits(job, parts)
    with replacing(output) as draft, takes_for(clips, limits) if suffix == ".fbx" else nullcontext():
        written = draft.with_suffix(suffix)  # Blender would add an extension to one in upper case.
        if suffix == ".abc":  # On a full disk, Alembic's exporter crashes Blender.
            _check_room(written, _cache_size(parts))
        export(objects, written, rigged, animated=not (has_own_clips or job.settings.rig))
        _check_room(written, BLOCK)  # And USD's says nothing.
        if has_own_clips:
            animate_glb(written, clips, limits)
        written.replace(draft)


def _limits(job: Job, parts: list[Any]) -> Limits:
    """Only keyed bones have left a part of the tolerance for this. Their armature's size stands for the height."""
    angle = conversion_limit(job.settings.keying.allowance if job.settings.keys_bones else 0)
    sizes = (np.ptp([bone.head_local for bone in rig.data.bones], axis=0).max() for rig in armatures_of(parts))
    return Limits(angle, angle * min(sizes, default=1))


def _check_room(path: Path, size: int) -> None:
    """Fail as a write would, if a file cannot grow by so many bytes. Free space alone does not tell of quotas."""
    with path.open("ab") as file:
        end = file.tell()
        file.writelines(repeat(bytes(BLOCK), math.ceil(size / BLOCK)))
        file.truncate(end)


def _cache_size(parts: list[Any]) -> int:
    """Return a bound on an Alembic file's bytes: each frame's points and normals, and what is written once."""
    scene, meshes = current_scene(), [evaluated(obj).data for obj in parts]
    frames = scene.frame_end - scene.frame_start + 1 + STATIC_FRAMES
    return frames * sum(VECTOR * (len(mesh.vertices) + len(mesh.loops)) for mesh in meshes)


def _unpack_images(parts: list[Any], folder: Path) -> None:
    """Put the parts' packed images in a folder. They are named by their content, so that jobs can share it."""
    materials = {slot.material for obj in parts for slot in obj.material_slots if slot.material}
    nodes = (node for material in materials if material.node_tree for node in material.node_tree.nodes)
    for image in {node.image for node in nodes if getattr(node, "image", None) and node.image.packed_file}:
        content = image.packed_file.data
        path = folder / f"{hashlib.sha256(content).hexdigest()[:16]}.{image.file_format.lower() or 'png'}"
        with replacing(path) as draft:
            draft.write_bytes(content)
        image.filepath_raw = str(path)
        image.unpack(method="REMOVE")


def _show(clips: list[Clip]) -> None:
    scene = current_scene()
    frames = scene_frames(clips)
    scene.frame_start, scene.frame_end = frames[0], frames[-1]
    scene.frame_set(frames[0])
