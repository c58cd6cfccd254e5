"""The record that a transfer leaves on each object that it changes: what it added, and what was there before."""

from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ..notes import newer_release_error, notes, read_versioned, write_versioned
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
    """

    result: str = ""
    animation: list[dict[str, Any]] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    transform: dict[str, Any] | None = None
    parenting: dict[str, Any] | None = None
    keys: dict[str, Any] | None = None
    mesh: Any = None
    mirrors: list[Override] = field(default_factory=list)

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


def bone_reference(rig: Any, name: str) -> dict[str, Any]:
    """Return what `referenced_bone` needs to find a bone again after it is renamed: its name and its rest position."""
    bone = rig.data.bones.get(name) if rig.type == "ARMATURE" else None
    return {"name": name} | ({"ends": _ends(bone)} if bone else {})


def referenced_bone(rig: Any, reference: dict[str, Any]) -> str:
    """Return the current name of a bone."""
    bones = rig.data.bones if "ends" in reference else ()
    names = [bone.name for bone in bones if np.allclose(_ends(bone), reference["ends"], atol=1e-5)]
    return names[0] if names and reference["name"] not in names else reference["name"]


def _ends(bone: Any) -> list[float]:
    return [*bone.head_local, *bone.tail_local]


def numbers_of(matrix: Matrix) -> list[float]:
    return np.ravel(np.array(matrix)).tolist()


def matrix_of(numbers: list[float]) -> Matrix:
    return Matrix(np.reshape(numbers, (4, 4)).tolist())
