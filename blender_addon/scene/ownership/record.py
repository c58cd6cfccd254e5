"""The record that a transfer leaves on each object that it changes: what it added, and what was there before."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ..notes import newer_release_error, notes, read_versioned, write_versioned
from ..write.changes import reparent
from .bones import bone_reference, referenced_bone
from .migration import upgraded_record
from .overrides import Override
from .provenance import result_players

PROPERTY = "dilo"
FORMAT_VERSION = 2


@dataclass
class Record:
    """Each field is empty if the transfer left that part of the object alone.

    result: the identifier that the transfer's actions carry in their `Provenance`.
    animation: for each data-block that it animated, the `path` from the object, whether it `had_data`, and the
        active `action` and `slot` handle that it took off.
    overrides: the settings that it changed.
    transform: the location and rotation by property name, the same as the matrix `unscaled`, and the `offset` matrix
        by which constraints moved the object.
    parenting: the `parent`, `type`, `bone` and `inverse`; the `holder` that is its parent now; and the bone that it
        `rides`, perhaps through other objects. Bones are `bone_reference`s.
    keys: the shape keys that it added, as `describe_keys` gives them.
    mesh: the mesh that it copied, to make it single-user or to apply the modifiers that `mirrors` switched off.
    rig: the armature whose bones it keyed to move this object.
    pose: on that armature, its bones' pose before, as `clear_pose` gives it.
    """

    result: str = ""
    animation: list[dict[str, Any]] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    transform: dict[str, Any] | None = None
    parenting: dict[str, Any] | None = None
    keys: dict[str, Any] | None = None
    mesh: Any = None
    mirrors: list[Override] = field(default_factory=list)
    rig: Any = None
    pose: list[dict[str, Any]] = field(default_factory=list)

    @property
    def added_animation(self) -> list[str]:
        """Return the paths of the data-blocks that had no animation data before."""
        return [each["path"] for each in self.animation if not each["had_data"]]


def read_record(obj: Any) -> Record:
    fields = read_versioned(obj, PROPERTY, FORMAT_VERSION)
    if fields.pop("format_version", None) == 1:
        fields = upgraded_record(obj, fields)
    if fields.keys() - vars(Record()):  # Something has been done that this release could not take back.
        raise newer_release_error(obj.name)
    record = Record(**fields)
    # Once the user has cleared the root motion or set another parent, the object stays where they put it.
    if record.transform and not result_players(obj, record.result):
        record.transform = {"rotation_mode": record.transform["rotation_mode"]}
    if record.parenting and (obj.parent, obj.parent_type) != (record.parenting.get("holder"), "OBJECT"):
        record.parenting = None
    return record


def write_record(obj: Any, record: Record) -> None:
    write_versioned(obj, PROPERTY, FORMAT_VERSION, vars(record))


def recorded_results() -> set[str]:
    """Return the identifiers of the transfers that any object in the file has a record of."""
    return {notes(obj)[PROPERTY].get("result", "") for obj in bpy.data.objects if is_baked(obj)}


def is_baked(obj: Any) -> bool:
    return PROPERTY in notes(obj)


def parenting_of(obj: Any) -> dict[str, Any]:
    """Return what `restore_parent` needs."""
    bone, inverse = bone_reference(obj.parent, obj.parent_bone), numbers_of(obj.matrix_parent_inverse)
    return {"parent": obj.parent, "type": obj.parent_type, "bone": bone, "inverse": inverse}


def restore_parent(obj: Any, before: dict[str, Any], undo: ExitStack) -> None:
    parent = before.get("parent")
    kind, bone = (before["type"], referenced_bone(parent, before["bone"])) if parent else ("OBJECT", "")
    reparent(obj, parent, kind, bone, matrix_of(before["inverse"]), undo)


def numbers_of(matrix: Matrix) -> list[float]:
    return np.ravel(np.array(matrix)).tolist()


def matrix_of(numbers: list[float]) -> Matrix:
    return Matrix(np.reshape(numbers, (4, 4)).tolist())
