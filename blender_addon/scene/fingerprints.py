"""Short summaries of Blender's data, which tell later whether it has been edited."""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np

from .compat import keyframe_values, mesh_shapes

GOLDEN_RATIO = (5**0.5 - 1) / 2
# Twice the relative precision of Blender's coordinates.
ROUNDING = 2 * float(np.finfo(np.float32).eps)
CURVE_FIELDS = ("co", "handle_left", "handle_right", "interpolation")
STRIP_FIELDS = (
    "frame_start", "frame_end", "action_frame_start", "action_frame_end", "repeat", "blend_type", "blend_in",
    "blend_out", "extrapolation", "use_reverse", "use_animated_influence", "use_animated_time",
)  # fmt: skip
# Selecting or folding a curve modifier is no edit of it.
INTERFACE_STATE = {"active", "select", "show_expanded"}


def fingerprint(points: np.ndarray) -> float:
    """Return a weighted sum of coordinates (V, 3), which moves at least as far as any one that changes alone.

    It is linear, and unlike a hash can be compared within a tolerance.
    """
    return float(points.ravel().astype(np.float64) @ _weights(points.size))


def rounding_error(points: np.ndarray) -> float:
    """Return how far the fingerprint of coordinates like these (V, 3) may move when all are rounded anew."""
    return ROUNDING * float(np.abs(points).max(initial=0)) * points.size**0.5


@lru_cache(maxsize=4)
def _weights(count: int) -> np.ndarray:
    """From 1 to 2 and never alike, so that mirrored edits do not cancel. Stored fingerprints depend on them."""
    return 1 + np.arange(count) * GOLDEN_RATIO % 1


def curve_digest(curve: Any) -> str:
    """Return a hash of what an F-curve plays. It leaves out the data path, which follows renames."""
    settings = curve.array_index, curve.extrapolation, curve.mute, list(map(_settings, curve.modifiers))
    return _digest(settings, *(keyframe_values(curve, field) for field in CURVE_FIELDS))


def strip_digest(track: Any, strip: Any) -> str:
    """Return a hash of a strip's timing and blending, and of its track's name. Muting does not count."""
    return _digest((track.name, [getattr(strip, name) for name in STRIP_FIELDS], len(strip.modifiers)))


def shapes_digest(mesh: Any) -> str:
    return _digest((), *mesh_shapes(mesh))


def bones_digest(rig: Any) -> str:
    """Return a hash of an armature's bones at rest. Entering Edit Mode and leaving it again does not change it."""
    bones = sorted(rig.data.bones, key=lambda bone: bone.name)
    places = np.array([(bone.head_local, bone.tail_local) for bone in bones], np.float32)
    return _digest([(bone.name, bone.parent and bone.parent.name) for bone in bones], places)


def _settings(struct: Any) -> list[Any]:
    plain = [each.identifier for each in struct.bl_rna.properties if each.type not in ("POINTER", "COLLECTION")]
    return [np.array(getattr(struct, name)).tolist() for name in plain if name not in INTERFACE_STATE]


def _digest(settings: Any, *arrays: np.ndarray) -> str:
    content = b"".join([repr(settings).encode(), *(each.tobytes() for each in arrays)])
    return hashlib.sha256(content).hexdigest()[:16]
