"""Bring scenes and characters in from files and take results out, for scripts."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..shared.errors import TransferError
from .formats import export_selection, import_file
from .objects import current_scene, shape_keys
from .read.shape import shaping
from .write.own_mesh import apply_modifiers

# Axes whose lengths differ by less than this share are scaled alike but for rounding.
EVEN_SCALE = 1e-4

context: Any = bpy.context


def open_scene(path: Path | None) -> None:
    """A .blend file, or else an empty scene."""
    if path is None:
        bpy.ops.wm.read_homefile(use_empty=True)
        return
    with _reading(path):
        bpy.ops.wm.open_mainfile(filepath=str(path))
    if context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")


def import_objects(path: Path) -> list[Any]:
    before = set(current_scene().objects)
    with _reading(path):
        (_append_scene if path.suffix.lower() == ".blend" else import_file)(path)
    context.view_layer.update()
    added = [obj for obj in current_scene().objects if obj not in before]
    if path.suffix.lower() in (".glb", ".gltf"):
        _name_actions_as_in_gltf(added)
    # Such as the shapes of bones, which are no part of a character.
    hide(obj for obj in added if not obj.visible_get())
    return added


def linked_files() -> list[Path]:
    """The libraries, caches and images that the scene refers to."""
    return [Path(each) for each in bpy.utils.blend_paths(absolute=True)]


@contextmanager
def keeping_timing() -> Iterator[None]:
    """Importers set the scene's frame range and rate to their file's."""
    timing = _timing(current_scene())
    yield
    _set_timing(timing)


def hide(objects: Iterable[Any]) -> None:
    for obj in objects:
        obj.hide_render = True
        if obj.visible_get():
            obj.hide_set(True)


def save_blend(path: Path) -> None:
    """Blender writes a draft beside the file and then renames it. In another folder, relative paths would break.

    It is not compressed: Blender then overlooks a full disk, and puts half a file in the place of the earlier one.
    """
    context.preferences.filepaths.save_version = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path, "written"):
        bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=False, copy=True)


def is_rigged(parts: list[Any]) -> bool:
    return any(each.type == "ARMATURE" and each.show_viewport for obj in parts for each in obj.modifiers)


def staged(parts: list[Any]) -> list[Any]:
    """Change the parts so that exporters take them as they are shown. Returns the objects to export."""
    holders = []
    for obj in parts:
        for modifier in [each for each in obj.modifiers if not each.show_viewport]:
            obj.modifiers.remove(modifier)
        space = np.array(obj.matrix_world @ obj.matrix_basis.inverted_safe())[:3, :3]
        lengths = np.linalg.svd(space, compute_uv=False)
        if obj.parent and not is_rigged([obj]) and np.ptp(lengths) > EVEN_SCALE * lengths[0]:
            holders.append(_holder_for(obj))
    context.view_layer.update()
    return [*parts, *holders]


def settle_keys(parts: list[Any]) -> None:
    """Drop muted shape keys, and apply modifiers such as Subdivision, unless keys then differ in vertex count."""
    for obj in parts:
        for key in [each for each in shape_keys(obj)[1:] if each.mute]:
            obj.shape_key_remove(key)
        with suppress(TransferError), ExitStack() as undo:
            apply_modifiers(obj, shaping(obj), undo)
            undo.pop_all()


def export(objects: list[Any], path: Path, rigged: bool) -> None:
    """`rigged` objects keep their armatures."""
    rigs = [obj.find_armature() for obj in objects if obj.type == "MESH"] if rigged else []
    wanted = {*objects, *filter(None, rigs)}
    # Only what is visible can be selected.
    current_scene().collection.children.link(shown := bpy.data.collections.new("Export"))
    for obj in wanted:
        shown.objects.link(obj)
        obj.hide_select = obj.hide_viewport = False
    context.view_layer.update()
    for obj in context.view_layer.objects:
        if obj in wanted:
            obj.hide_set(False)
        obj.select_set(obj in wanted)
    with _naming(Path(path.name), "written"):
        export_selection(path, rigged)


def _holder_for(obj: Any) -> Any:
    """An object that turns under uneven scale is sheared, which files hold only as a parent and a child."""
    holder = bpy.data.objects.new(f"{obj.name} Space", None)
    current_scene().collection.objects.link(holder)
    holder.parent, holder.parent_type, holder.parent_bone = obj.parent, obj.parent_type, obj.parent_bone
    holder.matrix_parent_inverse = obj.matrix_parent_inverse
    obj.parent, obj.parent_type = holder, "OBJECT"
    obj.matrix_parent_inverse.identity()
    return holder


def _name_actions_as_in_gltf(objects: list[Any]) -> None:
    """Before Blender 4.4 the action of the animation 'Walk' is 'Walk_Rig'. Its track has the plain name."""
    for obj in objects:
        for track in obj.animation_data.nla_tracks if obj.animation_data and obj.type == "ARMATURE" else ():
            if track.name not in bpy.data.actions:
                track.strips[0].action.name = track.name


def _append_scene(path: Path) -> None:
    """A .blend file's first scene and all its actions, into this scene."""
    libraries: Any = bpy.data.libraries
    with libraries.load(str(path)) as (offered, taken):
        taken.scenes, taken.actions = offered.scenes[:1], offered.actions
    for other in taken.scenes:
        other.view_layers[0].update()
        hidden = [obj for obj in other.objects if not obj.visible_get(view_layer=other.view_layers[0])]
        for obj in other.objects:
            current_scene().collection.objects.link(obj)
        hide(hidden)
        _set_timing(_timing(other))
        bpy.data.scenes.remove(other)


def _timing(scene: Any) -> tuple[int, int, int, float]:
    return scene.frame_start, scene.frame_end, scene.render.fps, scene.render.fps_base


def _set_timing(timing: tuple[int, int, int, float]) -> None:
    scene = current_scene()
    scene.frame_start, scene.frame_end, scene.render.fps, scene.render.fps_base = timing


def _reading(path: Path) -> Any:
    if not path.is_file():
        raise TransferError(f"{path} does not exist")
    return _naming(path, "read")


@contextmanager
def _naming(path: Path, verb: str) -> Iterator[None]:
    """An operator's error is a whole traceback. Its cause is in the last line that says more than where."""
    try:
        yield
    except (RuntimeError, OSError, ValueError) as problem:
        lines = [line for line in str(problem).splitlines() if line.strip() and not line.startswith("Location")]
        raise TransferError(f"{path} cannot be {verb}: {lines[-1].removeprefix('Error: ')}") from problem
