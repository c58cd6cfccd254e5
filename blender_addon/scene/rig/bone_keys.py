"""Key an armature's bones, and release them from whatever else would move them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mathutils import Euler, Quaternion

from ...motion.skeleton import Skeleton
from ...motion.thinning import Keyframes, conversion_limit, simplified
from ..ownership.bones import REST_POSE, clear_pose
from ..ownership.overrides import override
from ..write.tracks import Channels, Tracks
from .armature import location_axes


@dataclass(frozen=True, eq=False)
class BoneKeys:
    """The `keyframes` of all takes, for the skeleton's bones that are `keyed` (K,).

    switches: the values of custom properties, by bone, that the keyframes need.
    held: the values of the armature's own transform, by data path, where that is animated.
    keeps_constraints: whether the bones are controls, which act through constraints.
    """

    skeleton: Skeleton
    keyframes: Keyframes
    keyed: np.ndarray
    switches: dict[str, dict[str, float]] = field(default_factory=dict)
    held: dict[str, tuple[float, ...]] = field(default_factory=dict)
    keeps_constraints: bool = False

    def write(self, rig: Any, name: str, tracks: Tracks) -> None:
        """Animate an armature by actions that are called after `name`. Its other bones come to rest."""
        record, undo, request = tracks.records[rig], tracks.undo, tracks.request
        bones = {at: rig.pose.bones[self.skeleton.names[at]] for at in np.flatnonzero(self.keyed).tolist()}
        record.pose = clear_pose(rig, {bone.name for bone in bones.values()}, self.switches, undo)
        record.overrides += override(rig, "data", {"pose_position": "POSE"}, undo)
        constants = self.held | {
            f'{rig.pose.bones[bone].path_from_id()}["{key}"]': (value,)
            for bone, own in self.switches.items()
            for key, value in own.items()
        }
        silenced = {*constants, *(f"{bone.path_from_id()}.{path}" for bone in rig.pose.bones for path in REST_POSE)}
        # An IK constraint on a bone that is not keyed moves those above it too.
        for bone in () if self.keeps_constraints else rig.pose.bones:
            for constraint in bone.constraints:
                record.overrides += override(rig, "constraints", {"mute": True}, undo, constraint, bone.name)
                silenced |= {constraint.path_from_id(switch) for switch in ("mute", "enabled")}
        times, limit = np.array(request.frames), conversion_limit(request.keying.allowance)

        def channels(rows: slice) -> Channels:
            curves = [each for at, bone in bones.items() for each in self._curves(bone, at, rows, times[rows], limit)]
            curves += [(path, np.tile(value, (len(times[rows]), 1))) for path, value in constants.items()]
            return [(path, index, column) for path, values in curves for index, column in enumerate(values.T)]

        tracks.add([rig], "", name, "Bones", channels, silenced)

    def _curves(self, bone: Any, at: int, rows: slice, times: np.ndarray, limit: float) -> Iterator[tuple[str, Any]]:
        """Yield a bone's data paths with their values (T, N), which are NaN on frames without a keyframe."""
        keyframes = self.keyframes
        if not self.skeleton.is_fixed[at]:
            locations = keyframes.locations[at, rows] @ location_axes(bone.bone).T
            kept = keyframes.keeps_location[at, rows]
            yield bone.path_from_id("location"), np.where(kept[:, None], locations, np.nan)
        path, values, kept = "rotation_quaternion", keyframes.quaternions[at, rows], keyframes.keeps_rotation[at, rows]
        if bone.rotation_mode != "QUATERNION":  # The rig's other actions need the mode to stay.
            path, values = _converted(values, bone.rotation_mode)
            kept = simplified(times, values[None], limit)[0]
        yield bone.path_from_id(path), np.where(kept[:, None], values, np.nan)


def _converted(quaternions: np.ndarray, mode: Any) -> tuple[str, np.ndarray]:
    """Return the property of a rotation mode, and its values (T, N) for quaternions (T, 4)."""
    turns = list(map(Quaternion, quaternions.tolist()))
    if mode == "AXIS_ANGLE":
        return "rotation_axis_angle", np.array([(turn.angle, *turn.axis[:]) for turn in turns])
    angles = [Euler((0, 0, 0), mode)]
    for turn in turns:
        angles.append(turn.to_euler(mode, angles[-1]))
    return "rotation_euler", np.array([each[:] for each in angles[1:]])
