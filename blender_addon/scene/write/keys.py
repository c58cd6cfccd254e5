"""Write named shape keys onto targets, with the source's settings, drivers and animation: all of it, or nothing."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..objects import mesh_object
from ..playback import animated_paths
from ..read.key_source import key_names
from ..read.seams import mirrors
from ..read.target import Part
from .changes import BASIS, Transaction, animation_of, assign, key_basis, set_key
from .key_motion import KeyMotion
from .own_mesh import apply_mirrors, unshare

# Blender holds a slider's ends apart and its value between them, so the range is opened wide first.
WIDEST = 10.0


@dataclass(frozen=True)
class NewKeys:
    """The target's name for each source key in `places`, and each key's local `offsets` (W, 3) on each of its parts."""

    places: dict[str, str]
    offsets: dict[Part, list[np.ndarray]]


def basis_name(obj: Any) -> str:
    return obj.data.shape_keys.reference_key.name if obj.data.shape_keys else BASIS


def write_keys(source_parts: Sequence[str], targets: Sequence[NewKeys]) -> None:
    """Each part that any key moves gets all of them. The one that most keys move drives the others."""
    sources = list(map(mesh_object, source_parts))
    with Transaction() as undo:
        for new in targets:
            objects = {part: part.found_again() for part in new.offsets}
            moves = {part: sum(bool(each.any()) for each in offsets) for part, offsets in new.offsets.items()}
            leader = max(moves, key=lambda part: (moves[part], len(part.local.vertices)))
            keys = _set_keys(objects[leader], new.places, new.offsets[leader], undo)
            _copy_playback(sources, objects[leader], keys, undo)
            for part, obj in objects.items():
                if part is not leader and (moves[part] or set(key_names(obj)) & set(new.places.values())):
                    _follow(_set_keys(obj, new.places, new.offsets[part], undo), keys, undo)


def _set_keys(obj: Any, places: dict[str, str], offsets: list[np.ndarray], undo: Transaction) -> dict[str, Any]:
    """Return the object's new keys by the source's names."""
    if mirrors(obj) and not obj.data.library:
        assign(obj.data, "use_fake_user", True, undo)
    apply_mirrors(obj, undo)
    unshare([obj], undo)
    basis = key_basis(obj, undo)
    assign(obj, "show_only_shape_key", False, undo)
    return {
        name: set_key(obj, place, basis + each, undo)
        for (name, place), each in zip(places.items(), offsets, strict=True)
    }


def _copy_playback(sources: list[Any], obj: Any, keys: dict[str, Any], undo: Transaction) -> None:
    """Give each key the settings and animation that it has on the source's mesh with the most keys that has it."""
    waiting = dict(keys)
    for source in sorted(sources, key=lambda each: -len(key_names(each))):
        if own := {name: waiting.pop(name) for name in key_names(source) if name in waiting}:
            for name, key in own.items():
                _copy_key_settings(source.data.shape_keys.key_blocks[name], key, undo)
            KeyMotion(source, obj, own, undo).copy()


def _follow(keys: dict[str, Any], leaders: dict[str, Any], undo: Transaction) -> None:
    """Drive each key by its leader. One that was replaced keeps its own driver or animation."""
    block = next(iter(keys.values())).id_data
    moving, drivers = animated_paths(block), animation_of(block, undo).drivers
    for name, key in keys.items():
        _copy_key_settings(leader := leaders[name], key, undo)
        # Two keys that drove each other would both stand still.
        if (path := key.path_from_id("value")) not in moving and not _reads(leader, block):
            curve = drivers.new(path)
            undo.callback(drivers.remove, curve)
            curve.driver.type = "AVERAGE"  # Needs no Python, which a file may not be trusted with.
            (read,) = curve.driver.variables.new().targets
            read.id_type, read.id, read.data_path = "KEY", leader.id_data, leader.path_from_id("value")


def _reads(key: Any, block: Any) -> bool:
    """Return whether a key's driver reads a data-block."""
    curve = key.id_data.animation_data and key.id_data.animation_data.drivers.find(key.path_from_id("value"))
    return bool(curve) and any(read.id == block for each in curve.driver.variables for read in each.targets)


def _copy_key_settings(original: Any, key: Any, undo: ExitStack) -> None:
    undo.callback(setattr, key, "value", key.value)
    assign(key, "slider_min", -WIDEST, undo)
    for attribute in ("slider_max", "slider_min", "value", "mute"):
        assign(key, attribute, getattr(original, attribute), undo)
