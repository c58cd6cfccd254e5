"""Write a finished transfer. Exporting changes the scene, which is thrown away afterwards."""

import hashlib
import math
from itertools import repeat
from pathlib import Path
from typing import Any

from ..scene.files import apply_modifiers_to_keys, export, is_rigged, prepare_export, save_blend
from ..scene.formats import LOOSE_USD
from ..scene.objects import current_scene, evaluated
from ..scene.read.takes import take_between
from ..scene.timeline import time_stretch
from ..shared.output import replacing
from .gltf_animation import animate_glb
from .jobs import Clip, Job, has_morph_targets, is_blend
from .morph_targets import key_as_poses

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
    rigged, objects = job.wants_keys or is_rigged(parts), prepare_export(parts)
    for output in job.outputs:
        if not (is_blend(output) or has_morph_targets(output)):
            _export(output, objects, clips, rigged)
    if keyed := list(filter(has_morph_targets, job.outputs)):
        if not job.wants_keys:
            key_as_poses(parts, [frame for clip in clips for frame in clip.span], tolerance)
        apply_modifiers_to_keys(parts)
        for output in keyed:
            _export(output, objects, clips, rigged)


def _export(output: Path, objects: list[Any], clips: list[Clip], rigged: bool) -> None:
    suffix, parts = output.suffix.lower(), [obj for obj in objects if obj.type == "MESH"]
    if suffix in LOOSE_USD:
        _unpack_images(parts, output.with_name("textures"))
    with replacing(output) as draft:
        written = draft.with_suffix(suffix)  # Blender would add an extension to one in upper case.
        if suffix == ".abc":  # On a full disk, Alembic's exporter crashes Blender.
            _check_room(written, _cache_size(parts))
        export(objects, written, rigged)
        _check_room(written, BLOCK)  # And USD's says nothing.
        if suffix == ".glb" and not rigged:
            animate_glb(written, clips)
        written.replace(draft)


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
    first, last = min(clip.span[0] for clip in clips), max(clip.span[-1] for clip in clips)
    frames = take_between(first * time_stretch(scene), last * time_stretch(scene)).frames
    scene.frame_start, scene.frame_end = frames[0], frames[-1]
    scene.frame_set(frames[0])
