"""Copy F-curves and other settings, which Blender has no call for."""

from typing import Any

import numpy as np

from ..compat import KEYFRAME_FIELDS, keyframe_values


def copy_curve(original: Any, curves: Any, path: str) -> Any:
    """Add a copy of an F-curve to `curves`, on the data path `path`, and return it."""
    curve = curves.new(path, index=original.array_index)
    curve.keyframe_points.add(len(original.keyframe_points))
    for field in KEYFRAME_FIELDS:
        curve.keyframe_points.foreach_set(field, keyframe_values(original, field))
    for sample in original.sampled_points:
        curve.keyframe_points.insert(*sample.co, options={"FAST"}).interpolation = "LINEAR"
    curve.extrapolation, curve.mute, curve.auto_smoothing = (
        original.extrapolation,
        original.mute,
        original.auto_smoothing,
    )
    for modifier in original.modifiers:
        copy_settings(modifier, copy := curve.modifiers.new(modifier.type))
        for point in getattr(modifier, "control_points", ()):
            copy_settings(point, copy.control_points.add(point.frame))
    curve.update()
    return curve


def copy_settings(original: Any, copy: Any, but: tuple[str, ...] = ()) -> None:
    """Copy every plain setting. That takes two passes, since some limit others, as a range's end does its start."""
    plain = [each for each in original.bl_rna.properties if each.type not in ("POINTER", "COLLECTION")]
    for name in 2 * [each.identifier for each in plain if not each.is_readonly and each.identifier not in but]:
        value = getattr(original, name)
        if np.shape(value) == np.shape(getattr(copy, name)) and not copy.is_property_readonly(name):
            setattr(copy, name, value)
