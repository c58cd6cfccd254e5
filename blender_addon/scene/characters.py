"""Which objects make up a character, and which of those are its props."""

from collections.abc import Collection
from typing import Any

import bpy
import numpy as np

from ..shared.errors import TransferError
from .compat import mesh_positions
from .notes import notes
from .objects import ancestors, current_scene, empties_of, evaluated, transformed
from .ownership.rigs import former_parent
from .read.placement import Placer, riding
from .request import Character

# A custom property by which the user says that an object is a prop, or that it is not.
PROP = "dilo_prop"
# Skinned meshes that span less of a character's height, such as a robot's hands, are not its body.
BODY_SHARE = 0.5
# As shares of the height of a body or a bust: how far an eye may stand out of it, and how large its teeth may be.
MARGIN, SMALL = 0.02, 0.3
# So many empties in a hierarchy are a skeleton, as which one arrives from a glTF file that has no skin.
MIN_JOINTS = 10


def character_of(thing: Any) -> Character:
    """Return a collection's meshes, or those of an object: its parents, its children and all on its armature."""
    if isinstance(thing, bpy.types.Collection):
        return character_from(thing.name, list(thing.all_objects))
    head = head_of(thing)
    meshes = (obj for obj in current_scene().objects if obj.type == "MESH")
    members = (obj for obj in meshes if head in _holders(obj) or head_of(obj) == head)
    parts = {*(obj.name for obj in members if _is_shown(obj)), *([thing.name] if thing.type == "MESH" else [])}
    name = next(iter(parts)) if len(parts) == 1 else head.name
    return _character(name, parts, () if parts else (head, *head.children_recursive))


def character_from(name: str, objects: Collection[Any]) -> Character:
    """Return the character that consists of the visible meshes among `objects`, or else of their skeleton."""
    return _character(name, {obj.name for obj in objects if _is_shown(obj)}, objects)


def meshes_of(character: Character) -> tuple[str, ...]:
    """Return the parts of a character, for work that a bare skeleton does not serve."""
    if not character.parts:
        raise _no_mesh_error(character.name)
    return character.parts


def alone(obj: Any) -> Character:
    return Character(obj.name, (obj.name,))


def head_of(obj: Any) -> Any:
    """Return the object that stands for the character of `obj`: its armature, or its uppermost mesh."""
    if obj.type != "MESH":
        return obj
    while not (rig := _rig(obj)) and obj.parent and obj.parent.type == "MESH":
        obj = obj.parent
    return rig or obj


def props_among(parts: list[Any]) -> set[str]:
    """Return the names of the parts that are marked as props, or that a skinned body carries on its bones."""
    riders = [obj for obj in parts if riding(obj) and not _skin_rig(obj)]
    skinned, carried = list(filter(_skin_rig, parts)), set()
    if riders and skinned:
        placer = Placer(parts)
        boxes = {obj: _box(obj, placer) for obj in riders}
        corners = np.concatenate([_box(obj, placer) for obj in skinned])
        if np.ptp(corners[:, 2]) > BODY_SHARE * np.ptp(np.concatenate([corners, *boxes.values()])[:, 2]):
            carried = {obj for obj, box in boxes.items() if not _belongs(box, corners.min(0), corners.max(0))}
    found = {obj.name for obj in parts if notes(obj).get(PROP, obj in carried)}
    return found if len(found) < len(parts) else set()


def _holders(obj: Any) -> set[Any]:
    """Return an object with all that carry or deform it, or did before the add-on gave it an armature."""
    rigs = (each.object for each in obj.modifiers if each.type == "ARMATURE")
    return {obj, *rigs}.union(*map(_holders, filter(None, (obj.parent, former_parent(obj)))))


def _belongs(box: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Return whether a box (2, 3) is above the body's, as a head's is, or small and within it, as an eye's is."""
    height = high[2] - low[2]
    within = (box[0] > low - MARGIN * height).all() and (box[1] < high + MARGIN * height).all()
    return bool(box[:, 2].mean() > high[2] or (within and np.ptp(box, axis=0).max() < SMALL * height))


def _box(obj: Any, placer: Placer) -> np.ndarray:
    """Return the world-space bounding box (2, 3) at rest. Blender's own is that of the pose."""
    points = transformed(mesh_positions(obj.data), placer.standing(obj)).T.copy()
    return np.stack([points.min(1), points.max(1)]) if points.size else np.zeros((2, 3))


def _character(name: str, parts: set[str], objects: Collection[Any]) -> Character:
    if parts:
        return Character(name, tuple(sorted(parts)))
    sizes = {obj: len(obj.data.bones) for obj in objects if obj.type == "ARMATURE" and obj.data.bones}
    tops = (obj for obj in objects if obj.type == "EMPTY" and obj.parent not in objects)
    if not (sizes := sizes or {obj: size for obj in tops if (size := len(empties_of(obj))) >= MIN_JOINTS}):
        raise _no_mesh_error(name)
    return Character(name, (), max(sizes, key=sizes.__getitem__).name)


def _no_mesh_error(name: str) -> TransferError:
    return TransferError(f"'{name}' holds no visible mesh. If it is a linked instance, make a library override")


def _is_shown(obj: Any) -> bool:
    if obj.type != "MESH" or not obj.data.polygons or current_scene().objects.get(obj.name) != obj:
        return False
    # Importers keep the shapes of bones in a collection that is never rendered.
    rendered = not obj.hide_render and not all(each.hide_render for each in obj.users_collection)
    return obj.visible_get() or (rendered and evaluated(obj).is_evaluated)


def _skin_rig(obj: Any) -> Any:
    return next((each.object for each in obj.modifiers if each.type == "ARMATURE" and each.object), None)


def _rig(obj: Any) -> Any:
    return _skin_rig(obj) or next((each for each in ancestors(obj) if each.type == "ARMATURE"), None)
