"""Write a baked deformation as shape keys with animated weights."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from ...motion.compact import Blend
from ..objects import shape_keys
from ..ownership.overrides import override
from ..ownership.record import Record
from ..ownership.rigs import RigRecord
from ..ownership.shape_keys import baked_keys, describe_keys
from ..playback import animated_paths
from ..read.key_source import key_names
from ..read.seams import mirrors
from ..read.target import Part, Target
from .changes import assign, key_basis, set_key
from .own_mesh import apply_mirrors, unshare
from .tracks import Channels, Tracks

KEY_NAME = "DiLO_{:04}"


def write_pose_keys(objects: dict[Part, Any], target: Target, blend: Blend, tracks: Tracks) -> None:
    """Give each of the objects its columns of the blend's keys, and all of them one action for the weights."""
    undo, earlier, silenced = tracks.undo, tracks.earlier, set()
    names = _free_names(len(blend.shapes), {obj: earlier.spare_keys[obj] for obj in objects.values()})
    limits = np.floor(blend.weights.min(initial=0)), np.ceil(blend.weights.max(initial=1))
    for part, obj in objects.items():
        record, before = tracks.records[obj], earlier.records[obj].keys
        added_basis = not obj.data.shape_keys or bool(before and before["added_basis"])
        basis = key_basis(obj, undo)
        record.overrides += override(obj, "", {"show_only_shape_key": False}, undo)
        # An earlier result that the user has kept may still be playing.
        for key in map(shape_keys(obj).get, baked_keys(obj) - earlier.spare_keys[obj]):
            assign(key, "value", 0, undo)
            silenced.add(key.path_from_id("value"))
        for name, shape in zip(names, blend.shapes, strict=True):
            key = set_key(obj, name, basis + shape[target.columns[part]], undo)
            for limit, value in zip(("slider_min", "slider_max"), limits, strict=True):
                assign(key, limit, value, undo)
        earlier.spare_keys[obj].difference_update(names)
        record.keys = describe_keys(obj, names, added_basis)

    def weights(rows: slice) -> Channels:
        return [(_value_path(name), 0, blend.curve(key, rows)) for key, name in enumerate(names)]

    tracks.add(list(objects.values()), "data.shape_keys", target.name, "Shapes", weights, silenced)


def give_own_meshes(records: Mapping[Any, Record | RigRecord], undo: ExitStack) -> None:
    """Make the meshes of objects that are to get keys or weights single-user and whole, and record the originals."""
    originals = {obj: obj.data for obj in records}
    unshare([obj for obj in records if not mirrors(obj)], undo)
    for obj, record in records.items():
        record.mirrors = [*record.mirrors, *apply_mirrors(obj, undo)]
        record.mesh = record.mesh or (originals[obj] if originals[obj] != obj.data else None)


def _free_names(count: int, spare: dict[Any, set[str]]) -> list[str]:
    """Return names that no object's keys or curves use, its `spare` keys aside, so that all can share an action."""
    taken = set()
    for obj, own in spare.items():
        taken |= {*map(_value_path, key_names(obj)), *animated_paths(obj.data.shape_keys)} - set(map(_value_path, own))
    names = (KEY_NAME.format(number + 1) for number in range(count + len(taken)))
    return [name for name in names if _value_path(name) not in taken][:count]


def _value_path(name: str) -> str:
    return f'key_blocks["{name}"].value'
