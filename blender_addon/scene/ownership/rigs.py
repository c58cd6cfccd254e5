"""The record of an armature that the add-on gave an object, and taking that armature off again."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import bpy

from ..fingerprints import bones_digest
from ..notes import newer_release_error, notes, read_versioned, write_versioned
from ..vertex_groups import group_users, read_weights, remove_groups, rename_group
from ..write.changes import Transaction, assign
from .bones import referenced_bone
from .overrides import MODIFIER_OFF, Override, restore
from .provenance import user_paths
from .record import restore_parent

PROPERTY = "dilo_rig"
FORMAT_VERSION = 1
MODIFIER = "DiLO Armature"
# Rounding moves the fingerprint of a million vertices' weights by less.
SAME_WEIGHTS = 1e-6


@dataclass
class RigRecord:
    """Each field is empty if that part of the object was left alone.

    rig: the armature, with the `name` and the digest of `bones` that it was made with.
    is_result: whether a transfer made it, and not the Rig button.
    groups: the vertex groups that were added, and the fingerprint of their `weights`.
    renamed: for each group that made way for one of those, its name before and its name now.
    rivals: the `bone_reference`s of the bones of an earlier armature that those groups belong to.
    posed: the digest of the mesh's shapes, if it was brought into a T-pose.
    overrides, parenting, mesh, mirrors: as in a transfer's `Record`.
    """

    rig: Any = None
    name: str = ""
    bones: str = ""
    is_result: bool = False
    groups: list[str] = field(default_factory=list)
    weights: float = 0.0
    renamed: dict[str, str] = field(default_factory=dict)
    rivals: list[dict[str, Any]] = field(default_factory=list)
    posed: str = ""
    overrides: list[Override] = field(default_factory=list)
    parenting: dict[str, Any] | None = None
    mesh: Any = None
    mirrors: list[Override] = field(default_factory=list)


def read_rig_record(obj: Any) -> RigRecord:
    fields = read_versioned(obj, PROPERTY, FORMAT_VERSION)
    fields.pop("format_version", None)
    if fields.keys() - vars(RigRecord()):
        raise newer_release_error(obj.name)
    return RigRecord(**fields)


def write_rig_record(obj: Any, record: RigRecord) -> None:
    write_versioned(obj, PROPERTY, FORMAT_VERSION, vars(record))


def was_rigged(obj: Any) -> bool:
    return PROPERTY in notes(obj)


def has_result_rig(obj: Any) -> bool:
    return was_rigged(obj) and bool(notes(obj)[PROPERTY].get("is_result"))


def former_parent(obj: Any) -> Any:
    """Return the parent that an object had before the add-on gave it an armature, if any."""
    return notes(obj).get(PROPERTY, {}).get("parenting", {}).get("parent")


@contextmanager
def without_result_rigs(objects: Iterable[Any]) -> Iterator[None]:
    """For a while, give objects the parents, constraints and groups that a transfer's armature took the place of."""
    with ExitStack() as undo:
        records = {obj: read_rig_record(obj) for obj in filter(has_result_rig, objects)}
        for obj, record in records.items():
            _follow_renames(obj, record, undo)
            _set_groups_aside(obj, record.renamed, undo)
            _restore(obj, record, True, undo)
        if records:
            bpy.context.evaluated_depsgraph_get()
        yield


def take_off_rigs(
    records: dict[Any, RigRecord], needed: Collection[Any], for_good: bool, undo: Transaction
) -> list[str]:
    """Give the objects back what they had before their armatures. Return the names of the armatures that stay.

    One that is `needed`, or that the user has worked on, stays with its modifiers and weights. If it is taken off
    `for_good`, it also stays the parent of what had none.
    """
    kept = []
    for obj, record in records.items():
        _follow_renames(obj, record, undo)
    for rig in dict.fromkeys(record.rig for record in records.values()):
        own = {obj: record for obj, record in records.items() if record.rig == rig}
        stays = any(_is_repainted(*each) for each in own.items()) or rig in needed or _is_worked_on(rig, own)
        clashing = {name for record in own.values() for name in record.renamed}
        for obj, record in own.items():
            undo.on_commit(write_rig_record, obj, RigRecord())
            aside = _set_groups_aside(obj, clashing.intersection(record.groups) if stays else record.groups, undo)
            if not stays:
                undo.on_commit(remove_groups, obj, aside)
                _remove_modifiers(obj, rig, undo)
        if stays and rig:
            kept.append(rig.name)
            for bone in [each for each in rig.data.bones if each.name in clashing]:
                assign(bone, "name", _aside(bone.name), undo)
        for obj, record in own.items():
            _restore(obj, record, not (stays and for_good) or bool(former_parent(obj)), undo)
        if rig and not stays:
            undo.on_commit(delete_armature, rig)
    return kept


def delete_armature(rig: Any) -> None:
    bones = rig.data
    bpy.data.objects.remove(rig)
    if not bones.users:
        bpy.data.armatures.remove(bones)


def earlier_armature(obj: Any, rig: Any) -> Any:
    """Return the armature, if any, that deformed an object before `rig` did."""
    return next(
        (each.object for each in obj.modifiers if each.type == "ARMATURE" and each.object not in (rig, None)), None
    )


def _follow_renames(obj: Any, record: RigRecord, undo: ExitStack) -> None:
    """With a bone of the earlier armature, Blender renames the new group of that name and not its own."""
    for rival in record.rivals if (earlier := earlier_armature(obj, record.rig)) else ():
        before, now = rival["name"], referenced_bone(earlier, rival)
        if now in obj.vertex_groups and before not in obj.vertex_groups:
            rename_group(obj, now, before, undo)
            record.renamed[now] = record.renamed.pop(before)


def _is_repainted(obj: Any, record: RigRecord) -> bool:
    if not record.groups:
        return False
    changed = abs(read_weights(obj, obj.data, record.groups).fingerprint - record.weights) > SAME_WEIGHTS
    return changed or any(group_users(obj, name) for name in record.groups)


def _is_worked_on(rig: Any, records: dict[Any, RigRecord]) -> bool:
    """Return whether an armature was renamed, edited, constrained or animated, or anything else depends on it."""
    if not (rig and rig.users_scene):
        return False
    made = next(iter(records.values()))
    users = bpy.data.user_map(subset=[rig])[rig] - {rig, *records}
    return bool(
        (rig.name, bones_digest(rig)) != (made.name, made.bones)
        or rig.parent
        or any(each.constraints for each in (rig, *rig.pose.bones))
        or user_paths(rig)
        or not all(isinstance(each, bpy.types.Scene | bpy.types.Collection) for each in users)
    )


def _aside(name: str) -> str:
    return f"{name} (DiLO)"


def _set_groups_aside(obj: Any, names: Iterable[str], undo: ExitStack) -> list[str]:
    """Free these names of vertex groups, and return the groups' new ones."""
    return [rename_group(obj, name, _aside(name), undo) for name in names if name in obj.vertex_groups]


def _remove_modifiers(obj: Any, rig: Any, undo: Transaction) -> None:
    for modifier in [each for each in obj.modifiers if each.type == "ARMATURE" and each.object == rig]:
        if rig or modifier.name == MODIFIER:
            for name, value in (MODIFIER_OFF | {"name": _aside(MODIFIER)}).items():
                assign(modifier, name, value, undo)
            undo.on_commit(obj.modifiers.remove, modifier)


def _restore(obj: Any, record: RigRecord, reparents: bool, undo: ExitStack) -> None:
    for before, now in record.renamed.items():
        if now in obj.vertex_groups:
            rename_group(obj, now, before, undo)
    restore(obj, record.overrides, undo)
    if reparents and record.parenting and obj.parent in (record.rig, None):
        restore_parent(obj, record.parenting, undo)
