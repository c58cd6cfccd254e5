"""Write named shape keys onto targets, with the source's settings, drivers and animation: all of it, or nothing."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..objects import mesh_object
from ..read.seams import mirrors
from ..read.target import Part
from .changes import BASIS, Transaction, assign, key_basis, set_key
from .key_motion import KeyMotion
from .own_mesh import apply_mirrors, unshare

# Blender holds a slider's ends apart and its value between them, so the range is opened wide first.
WIDEST = 10.0


@dataclass(frozen=True)
class NewKeys:
    """The target's name for each source key in `places`, and each key's local `offsets` (W, 3)."""

    target: Part
    places: dict[str, str]
    offsets: list[np.ndarray]


def basis_name(obj: Any) -> str:
    return obj.data.shape_keys.reference_key.name if obj.data.shape_keys else BASIS


def write_keys(source_name: str | None, targets: Sequence[NewKeys]) -> None:
    source = mesh_object(source_name) if source_name else None
    with Transaction() as undo:
        for new in targets:
            obj = new.target.found_again()
            if mirrors(obj) and not obj.data.library:
                assign(obj.data, "use_fake_user", True, undo)
            apply_mirrors(obj, undo)
            unshare([obj], undo)
            basis = key_basis(obj, undo)
            assign(obj, "show_only_shape_key", False, undo)
            keys = {
                name: set_key(obj, place, basis + offsets, undo)
                for (name, place), offsets in zip(new.places.items(), new.offsets, strict=True)
            }
            if source:
                for name, key in keys.items():
                    _copy_key_settings(source.data.shape_keys.key_blocks[name], key, undo)
                KeyMotion(source, obj, keys, undo).copy()


def _copy_key_settings(original: Any, key: Any, undo: ExitStack) -> None:
    undo.callback(setattr, key, "value", key.value)
    assign(key, "slider_min", -WIDEST, undo)
    for attribute in ("slider_max", "slider_min", "value", "mute"):
        assign(key, attribute, getattr(original, attribute), undo)
