"""Key an object's location and rotation, and release it from whatever else would move it."""

from contextlib import ExitStack
from typing import Any

import numpy as np
from mathutils import Matrix, Quaternion

from ..ownership.bones import bone_reference
from ..ownership.overrides import MODIFIER_OFF, Override, override
from ..ownership.record import Record, numbers_of, parenting_of
from ..playback import DELTA_PATHS, TRANSFORM_PATHS
from ..read.placement import Mount, riding
from ..read.shape import POSING
from ..read.target import Part
from .changes import reparent, set_transform, transform_of
from .poses import Path
from .tracks import Channels, Tracks

# These modifiers react to a pose, and so stay on.
REACTING = {"CLOTH", "SOFT_BODY", "CORRECTIVE_SMOOTH"}


def release(obj: Any, part: Part, record: Record, undo: ExitStack) -> None:
    """Switch off what poses or moves an object, and take it off its bone."""
    record.overrides += switch_off(obj, undo)
    if part.mount:
        _remount(obj, part.mount, record, undo)


def switch_off(obj: Any, undo: ExitStack) -> list[Override]:
    """Switch off an object's posing modifiers, constraints and rigid body, and return those changes."""
    return [each for path, item, values in _switches(obj) for each in override(obj, path, values, undo, item)]


def switch_paths(obj: Any) -> set[str]:
    """Return the data paths of what `switch_off` sets, which keyframes or drivers could turn on again."""
    paths = {(item or obj.rigid_body).path_from_id(name) for _, item, values in _switches(obj) for name in values}
    return paths | {each.path_from_id("enabled") for each in obj.constraints}


def _switches(obj: Any) -> list[tuple[str, Any, dict[str, Any]]]:
    return [
        *(("modifiers", each, MODIFIER_OFF) for each in obj.modifiers if each.type in POSING - REACTING),
        *(("constraints", each, {"mute": True}) for each in obj.constraints),
        *([("rigid_body", None, {"kinematic": True})] if obj.rigid_body else []),
    ]


def key_root(obj: Any, part: Part, path: Path, switches: set[str], tracks: Tracks) -> None:
    """Key an object's `path`. Its own transform animation stops, and so does any of the `switches`."""
    unscaled = part.basis @ Matrix.Diagonal([*part.scale, 1]).inverted_safe()
    before = transform_of(obj) | {"unscaled": numbers_of(unscaled)}
    tracks.records[obj].transform = before | ({"offset": numbers_of(part.offset)} if switches else {})
    # Euler angles would blend the long way round when a body rolls over.
    set_transform(obj, before | {"rotation_mode": "QUATERNION"}, tracks.undo)
    undo_delta = np.array([obj.delta_rotation_quaternion.inverted() @ Quaternion(axis) for axis in np.eye(4).tolist()])
    values = {"location": path.locations - obj.delta_location, "rotation_quaternion": path.rotations @ undo_delta}

    def channels(rows: slice) -> Channels:
        return [(name, index, column) for name, each in values.items() for index, column in enumerate(each[rows].T)]

    tracks.add([obj], "", obj.name, "Root", channels, TRANSFORM_PATHS | DELTA_PATHS | switches)


def _remount(obj: Any, mount: Mount, record: Record, undo: ExitStack) -> None:
    holder, rides = mount.holder_of(obj), riding(obj)
    record.parenting = parenting_of(obj) | {
        "holder": holder,
        "rides": bone_reference(*rides) if rides and rides[0] == holder else None,
    }
    reparent(obj, holder, "OBJECT", "", mount.inverse, undo)
