"""Copy F-curves and other settings, which Blender has no call for."""

from typing import Any

import numpy as np

# With their types, in an order in which no setting undoes an earlier one.
KEYFRAME_FIELDS = {
    "interpolation": (1, np.int32), "easing": (1, np.int32), "type": (1, np.int32),
    "handle_left_type": (1, np.int32), "handle_right_type": (1, np.int32),
    "co": (2, np.float32), "handle_left": (2, np.float32), "handle_right": (2, np.float32),
    "amplitude": (1, np.float32), "back": (1, np.float32), "period": (1, np.float32),
}  # fmt: skip


def copy_curve(original: Any, curves: Any, path: str) -> None:
    curve = curves.new(path, index=original.array_index)
    count = len(original.keyframe_points)
    curve.keyframe_points.add(count)
    for field, (width, kind) in KEYFRAME_FIELDS.items():
        values = np.empty(count * width, kind)
        original.keyframe_points.foreach_get(field, values)
        curve.keyframe_points.foreach_set(field, values)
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


def copy_settings(original: Any, copy: Any, but: tuple[str, ...] = ()) -> None:
    """Every plain setting. Twice, since some limit others, as a range's end does its start."""
    plain = [each for each in original.bl_rna.properties if each.type not in ("POINTER", "COLLECTION")]
    for name in 2 * [each.identifier for each in plain if not each.is_readonly and each.identifier not in but]:
        value = getattr(original, name)
        if np.shape(value) == np.shape(getattr(copy, name)) and not copy.is_property_readonly(name):
            setattr(copy, name, value)
