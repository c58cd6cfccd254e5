"""What a transfer leaves on each object that it changes, so that all of that can be taken back, and nothing else."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mathutils import Matrix

from ..compat import curves_in
from ..notes import notes, read_versioned, write_versioned

PROPERTY = "dilo"
FORMAT_VERSION = 1
# Mark the actions that a transfer made, and those of them that hold nothing but a baked animation.
OWN_ACTION, BAKED_ACTION = "dilo", "dilo_baked"
TRANSFORM_PATHS = {"location", "rotation_euler", "rotation_quaternion", "rotation_axis_angle"}


@dataclass
class Record:
    """The names of the baked shape keys, and what the object had before: each is None if it was left alone.

    `transform` has its location and rotation by Blender's names, the same as the matrix `unscaled`, and its `action`
    and `slot`. `parenting` has its `parent`, `type`, `bone`, `inverse` and the bone that it `rides`. `mesh` is the one
    that was copied, to be its own or to apply the `mirrors`. Those, and the other `modifiers` that were switched off,
    each have a `name`, `viewport` and `render`.
    """

    keys: list[str] = field(default_factory=list)
    transform: dict[str, Any] | None = None
    parenting: dict[str, Any] | None = None
    modifiers: list[dict[str, Any]] = field(default_factory=list)
    mesh: Any = None
    mirrors: list[dict[str, Any]] = field(default_factory=list)


def read_record(obj: Any) -> Record:
    record = Record(**read_versioned(obj, PROPERTY, FORMAT_VERSION))
    # Once the user has cleared the root motion, the object stands where they put it.
    if record.transform and not any(player.action.get(OWN_ACTION) for player in players(obj)):
        record.transform = None
    return record


def write_record(obj: Any, record: Record) -> None:
    write_versioned(obj, PROPERTY, FORMAT_VERSION, vars(record))


def is_baked(obj: Any) -> bool:
    return PROPERTY in notes(obj)


def players(owner: Any) -> list[Any]:
    """A data-block's animation data and strips, as far as they have an action."""
    animation = owner and owner.animation_data
    strips = [strip for track in animation.nla_tracks for strip in track.strips] if animation else []
    return [each for each in (animation, *strips) if each and each.action]


def animated_paths(owner: Any) -> set[str]:
    """The data paths of a data-block that have a driver, or a curve in its action or its strips."""
    if not (owner and owner.animation_data):
        return set()
    curves = [owner.animation_data.drivers, *map(curves_in, players(owner))]
    return {curve.data_path for each in curves for curve in each}


def numbers_of(matrix: Matrix) -> list[float]:
    return np.ravel(np.array(matrix)).tolist()


def matrix_of(numbers: list[float]) -> Matrix:
    return Matrix(np.reshape(numbers, (4, 4)).tolist())
