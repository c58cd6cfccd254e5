"""Bring scenes and characters in from files and take results out, for scripts."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import bpy
import numpy as np

from ..shared.errors import TransferError
from ..shared.formats.gltf import GLTF_SUFFIXES
from .formats import USD, export_selection, import_file, usd_frame_rate
from .objects import ancestors, current_scene, shape_keys
from .read.placement import riding
from .read.shape import shaping
from .rig.rigify import is_generated
from .timeline import show_frame
from .write.own_mesh import apply_modifiers

# Axes whose lengths differ by less than this share are scaled alike but for rounding.
EVEN_SCALE = 1e-4
# Alembic counts in seconds, and its importer rounds them down to frames. This is a multiple of the usual rates.
FINE_RATE = 12_000

context: Any = bpy.context


class Imported(NamedTuple):
    """A file's objects, and its first and last frame if the scene's whole frames cannot hold them."""

    objects: list[Any]
    limits: tuple[float, float] | None


def open_scene(path: Path | None) -> None:
    """Open a .blend file, or else an empty scene."""
    if path is None:
        bpy.ops.wm.read_homefile(use_empty=True)
        return
    with _reading(path):
        bpy.ops.wm.open_mainfile(filepath=str(path))
    if context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")


def active_view(path: Path) -> tuple[str, str] | None:
    """Return the scene and the view layer that a .blend file opens with. This discards the open scene."""
    if path.suffix.lower() != ".blend":
        return None
    open_scene(path)
    return current_scene().name, context.view_layer.name


def import_objects(path: Path) -> list[Any]:
    """Import any file but a .blend, and return its objects."""
    return import_with_timing(path, None).objects


def import_with_timing(path: Path, view: tuple[str, str] | None) -> Imported:
    """Add a file's objects to the scene, which gets the file's frame rate and range where it has them.

    A .blend file needs its `active_view`.
    """
    before, suffix, limits = set(current_scene().objects), path.suffix.lower(), None
    with _reading(path):
        if view:
            _append_scene(path, *view)
        elif suffix == ".abc":
            limits = _import_alembic(path)
        else:
            import_file(path)
        if suffix in USD and (rate := usd_frame_rate(path)):
            set_frame_rate(rate)
    context.view_layer.update()
    added = [obj for obj in current_scene().objects if obj not in before]
    if suffix in GLTF_SUFFIXES:
        _name_actions_as_in_gltf(added)
    for cache in (each for obj in added for each in obj.modifiers if each.type == "MESH_SEQUENCE_CACHE"):
        cache.use_vertex_interpolation = True  # Otherwise it jumps from sample to sample at another rate.
    # Such as the shapes of bones, which are no part of a character.
    hide(obj for obj in added if not obj.visible_get())
    return Imported(added, limits)


def linked_files() -> list[Path]:
    """Return the libraries, caches and images that the scene refers to."""
    return [Path(each) for each in bpy.utils.blend_paths(absolute=True)]


def frame_rate() -> float:
    return current_scene().render.fps / current_scene().render.fps_base


def set_frame_rate(rate: float) -> None:
    render = current_scene().render
    if not math.isclose(rate, frame_rate(), rel_tol=1e-6):
        render.fps = max(round(rate), 1)
        render.fps_base = render.fps / rate


@contextmanager
def keeping_timing() -> Iterator[None]:
    """Restore the scene's frame range, rate and current frame, which importers change."""
    timing, frame = _timing(current_scene()), current_scene().frame_current
    yield
    _set_timing(timing)
    show_frame(frame)


def hide(objects: Iterable[Any]) -> None:
    for obj in objects:
        obj.hide_render = True
        if obj.visible_get():
            obj.hide_set(True)


def save_blend(path: Path) -> None:
    """Save a copy in place: Blender itself renames a draft, and one in another folder would break relative paths.

    It is not compressed: Blender then overlooks a full disk, and puts half a file in the place of the earlier one.
    """
    context.preferences.filepaths.save_version = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path, "written"):
        bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=False, copy=True)


def is_rigged(parts: list[Any]) -> bool:
    return any(each.type == "ARMATURE" and each.show_viewport for obj in parts for each in obj.modifiers)


def prepare_export(parts: list[Any]) -> list[Any]:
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


def apply_modifiers_to_keys(parts: list[Any]) -> None:
    """Drop muted shape keys, and apply modifiers such as Subdivision, unless keys then differ in vertex count."""
    for obj in parts:
        for key in [each for each in shape_keys(obj)[1:] if each.mute]:
            obj.shape_key_remove(key)
        with suppress(TransferError), ExitStack() as undo:
            apply_modifiers(obj, shaping(obj), undo)
            undo.pop_all()


def armatures_of(objects: list[Any]) -> set[Any]:
    """Return the armatures that deform the objects, or carry them on bones."""
    deforming = (each.object for obj in objects for each in obj.modifiers if each.type == "ARMATURE")
    return set(filter(None, deforming)) | {rides[0] for obj in objects if (rides := riding(obj))}


def export(objects: list[Any], path: Path, rigged: bool, animated: bool) -> None:
    """Export objects, whether they are hidden or not. `rigged` ones keep their armatures."""
    rigs = armatures_of(objects) if rigged else set()
    # The glTF exporter drops an object that hangs from a bone by another which is left out.
    links = {each for obj in objects for each in ancestors(obj) if not rigs.isdisjoint(ancestors(each))}
    wanted = {*objects, *rigs, *(_emptied(each) for each in links - {*objects, *rigs})}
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
        export_selection(path, rigged, animated, has_controls=any(map(is_generated, rigs)))


def _emptied(obj: Any) -> Any:
    """Return an object, with no vertices left if it is a mesh."""
    if obj.type == "MESH":
        obj.data = bpy.data.meshes.new(obj.name)
    return obj


def _holder_for(obj: Any) -> Any:
    """Put an empty between an object and its parent, as files hold shear only as a product of two transforms."""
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


def _import_alembic(path: Path) -> tuple[float, float] | None:
    """Return the first and the last frame of the file's animation, if it has any."""
    scene, rate = current_scene(), frame_rate()
    with keeping_timing():
        scene.frame_start = scene.frame_end = 0
        set_frame_rate(FINE_RATE)
        import_file(path)
        first, last = (frame * rate / FINE_RATE for frame in (scene.frame_start, scene.frame_end))
    return (first, last) if first < last else None


def _append_scene(path: Path, name: str, view_layer: str) -> None:
    """Add the objects of one of a .blend file's scenes to this scene, with all the file's actions."""
    libraries: Any = bpy.data.libraries
    with libraries.load(str(path)) as (offered, taken):
        taken.scenes, taken.actions = [name], offered.actions
    (other,) = taken.scenes
    (layer := other.view_layers[view_layer]).update()
    hidden = [obj for obj in other.objects if not obj.visible_get(view_layer=layer)]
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
    """Turn an operator's error, a whole traceback, into one line with the file and the cause."""
    try:
        yield
    except (RuntimeError, OSError, ValueError, TypeError, LookupError) as problem:
        lines = [line for line in str(problem).splitlines() if line.strip() and not line.startswith("Location")]
        raise TransferError(f"{path} cannot be {verb}: {lines[-1].removeprefix('Error: ')}") from problem
