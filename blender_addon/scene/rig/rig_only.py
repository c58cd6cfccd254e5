"""Write armatures without an animation: all of them, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compat import mesh_shapes, set_shapes
from ..fingerprints import shapes_digest
from ..ownership.rigs import RigRecord
from ..read.target import Part
from ..write.changes import Transaction, assign
from ..write.own_mesh import copy_mesh
from ..write.pose_keys import give_own_meshes
from .new_rig import NewRig


@dataclass(frozen=True)
class Rigged:
    """A rig, and its bones' world-space `motions` (K, 4, 4) from the character's own pose, if it has another."""

    rig: NewRig
    motions: np.ndarray | None


def write_rigs(results: Sequence[Rigged]) -> None:
    objects = {part: part.found_again() for each in results for part in each.rig.target.columns}
    records = {obj: RigRecord() for obj in objects.values()}
    with Transaction() as undo:
        give_own_meshes(
            {objects[part]: records[objects[part]] for each in results for part in each.rig.target.body}, undo
        )
        for each in results:
            if each.motions is not None:
                for part in each.rig.target.body:
                    _repose(each.rig, each.motions, part, objects[part], records[objects[part]], undo)
            each.rig.add(objects, records, undo, each.motions)


def _repose(rig: NewRig, motions: np.ndarray, part: Part, obj: Any, record: RigRecord, undo: Transaction) -> None:
    """Bring a copy of a mesh, with its shape keys, into the armature's rest pose."""
    if not record.mesh:
        record.mesh = obj.data
        assign(obj, "data", copy_mesh(obj.data, undo), undo)
    skin, world = rig.skin[rig.target.columns[part]], np.array(part.world)
    set_shapes(obj.data, [skin.moved(each, np.linalg.inv(world) @ motions @ world) for each in mesh_shapes(obj.data)])
    record.posed = shapes_digest(obj.data)
