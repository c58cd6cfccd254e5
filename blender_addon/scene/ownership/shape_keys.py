"""Which of a mesh's shape keys a transfer made. Keys have no identifier, so they are told by their shape."""

from collections.abc import Collection
from typing import Any

import bpy
import numpy as np

from ..compat import key_positions
from ..fingerprints import fingerprint, rounding_error
from ..objects import shape_keys
from ..playback import animated_paths, players, struct_path
from .provenance import edits_of, provenance_of
from .record import read_record


def describe_keys(obj: Any, names: list[str], added_basis: bool) -> dict[str, Any]:
    """Return a record's `keys`: their `names`, the `fingerprints` of their offsets, and that of the `basis`."""
    keys = shape_keys(obj)
    basis = fingerprint(key_positions(keys[0]))
    prints = [fingerprint(key_positions(keys[name])) - basis for name in names]
    return {"names": names, "fingerprints": prints, "basis": basis, "added_basis": added_basis}


def find_keys(obj: Any, described: dict[str, Any] | None) -> tuple[set[str], set[str]]:
    """Return the names of a transfer's keys that are untouched, and of those that the user has renamed or edited."""
    if not (described and (keys := shape_keys(obj))):
        return set(), set()
    named = set(described["names"]) & set(keys.keys()[1:])
    intact, renamed = _by_shape(keys, described, named) if described.get("fingerprints") else (named, set())
    untouched = {key.name for key in keys if key.name in intact and _has_default_settings(key, keys[0])}
    return untouched, (named | renamed) - untouched


def transferred_keys(obj: Any) -> set[str]:
    """Return the names of the keys that hold poses of a transfer, be it the last or one that the user has kept."""
    return set.union(*find_keys(obj, read_record(obj).keys), baked_keys(obj))


def baked_keys(obj: Any) -> set[str]:
    """Return the names of the keys that a transfer's curves animate."""
    played = [(each.action, provenance_of(each)) for each in players(getattr(obj.data, "shape_keys", None))]
    curves = [curve for action, own in played if own and own.result for curve in edits_of(action, own).written]
    return keys_on(obj, {curve.data_path for curve in curves})


def keys_on(obj: Any, data_paths: Collection[str]) -> set[str]:
    """Return the names of the keys that own any of these data paths."""
    paths = set(map(struct_path, data_paths))
    return {key.name for key in shape_keys(obj) if key.path_from_id() in paths} if paths else set()


def referenced_keys(obj: Any) -> set[str]:
    """Return the names of the keys that a driver reads, or that another key is relative to."""
    keys, paths = obj.data.shape_keys, set()
    trees: list[Any] = [each.node_tree for each in bpy.data.materials if each.node_tree]
    blocks: list[Any] = [*bpy.data.objects, *bpy.data.shape_keys, *bpy.data.node_groups, *trees]
    for block in blocks:
        for curve in block.animation_data.drivers if block.animation_data else ():
            reads = (read for variable in curve.driver.variables for read in variable.targets)
            own = (read.data_path for read in reads if read.id in (keys, obj.data, obj))
            paths |= {path.removeprefix("data.").removeprefix("shape_keys.") for path in own}
    return keys_on(obj, paths) | {key.relative_key.name for key in keys.key_blocks}


def animated_keys(obj: Any) -> set[str]:
    """Return the names of the keys that have keyframes or drivers."""
    return keys_on(obj, animated_paths(obj.data.shape_keys))


def _by_shape(keys: Any, described: dict[str, Any], named: set[str]) -> tuple[set[str], set[str]]:
    """Return the keys that have their name and shape, and those that have the shape of one that has not."""
    points = key_positions(keys[0])
    basis, tolerance = fingerprint(points), rounding_error(points)
    stored = dict(zip(described["names"], described["fingerprints"], strict=True))

    def matches(name: str, prints: list[float]) -> bool:
        return bool((np.abs(fingerprint(key_positions(keys[name])) - basis - np.array(prints)) <= tolerance).any())

    intact = {name for name in named if matches(name, [stored[name]])}
    missing = [value for name, value in stored.items() if name not in intact]
    renamed = {name for name in keys.keys()[1:] if missing and name not in intact and matches(name, missing)}
    # Subdividing the mesh or applying its scale changes every key, and is no work on any one of them.
    if not any(abs(stored[name]) > tolerance for name in intact) and abs(basis - described["basis"]) > tolerance:
        return named, renamed
    return intact, renamed


def _has_default_settings(key: Any, basis: Any) -> bool:
    return not key.vertex_group and key.relative_key == basis
