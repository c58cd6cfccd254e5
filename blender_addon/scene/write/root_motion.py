"""Key an object's location and rotation, and release it from whatever else would move it."""

from contextlib import ExitStack
from typing import Any

import numpy as np
from mathutils import Matrix, Quaternion

from ..ownership.overrides import MODIFIER_OFF, override
from ..ownership.record import Record, bone_reference, numbers_of
from ..playback import DELTA_PATHS, TRANSFORM_PATHS
from ..read.placement import Mount, riding
from ..read.shape import POSING
from ..read.target import Part
from .changes import reparent, set_transform, transform_of
from .poses import Path
from .tracks import Channels, Tracks

# These modifiers react to a pose, and so stay on.
REACTING = {"CLOTH", "SOFT_BODY", "CORRECTIVE_SMOOTH"}


def release(obj: Any, part: Part, record: Record, undo: ExitStack) -> set[str]:
    """Switch off an object's posing modifiers, constraints and rigid body, and take it off its bone.

    Return the data paths of those switches, which keyframes or drivers could turn on again.
    """
    switches: list[tuple[str, Any, dict[str, Any]]] = []
    switches += [("modifiers", each, MODIFIER_OFF) for each in obj.modifiers if each.type in POSING - REACTING]
    switches += [("constraints", each, {"mute": True}) for each in obj.constraints]
    for path, item, values in switches:
        record.overrides += override(obj, path, values, undo, item)
    paths = {item.path_from_id(name) for _, item, values in switches for name in values}
    if obj.rigid_body:
        record.overrides += override(obj, "rigid_body", {"kinematic": True}, undo)
        paths.add("rigid_body.kinematic")
    if part.mount:
        _remount(obj, part.mount, record, undo)
    return paths | {each.path_from_id("enabled") for each in obj.constraints}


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
    record.parenting = {
        "parent": obj.parent,
        "type": obj.parent_type,
        "bone": bone_reference(obj.parent, obj.parent_bone),
        "inverse": numbers_of(obj.matrix_parent_inverse),
        "holder": holder,
        "rides": bone_reference(*rides) if rides and rides[0] == holder else None,
    }
    reparent(obj, holder, "OBJECT", "", mount.inverse, undo)
