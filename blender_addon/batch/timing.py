"""Keep animation's length in seconds when it moves between frame rates."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import bpy
import numpy as np

from ..scene.compat import HAS_SLOTS, action_curves
from ..scene.files import frame_rate, set_frame_rate
from ..scene.objects import current_scene
from ..scene.read.takes import ROUNDING, take_between
from ..scene.request import Take
from ..scene.timeline import time_stretch
from .jobs import Clip

# In order of preference. Engines know the first ones by name.
RATES = (30, 60, 24, 25, 50, 48, 30 / 1.001, 24 / 1.001, 60 / 1.001, *range(26, 121))


class Limits(NamedTuple):
    """How far an export's channel may miss between its keyframes: in radians, and in its parent's units."""

    angle: float
    distance: float


def scene_frames(clips: Sequence[Clip]) -> range:
    """Return the scene's whole frames on which clips play."""
    first, last = min(clip.span[0] for clip in clips), max(clip.span[-1] for clip in clips)
    return take_between(first * time_stretch(current_scene()), last * time_stretch(current_scene())).frames


def key_rate() -> float:
    """Return how many frames of an action play in a second, under the scene's Time Stretching."""
    return frame_rate() / time_stretch(current_scene())


def whole_rate(takes: Sequence[Take]) -> float:
    """Return the scene's rate, or else another, at which every take starts and ends on a whole frame."""
    seconds = np.array([(take.times[0], take.times[-1]) for take in takes]) / key_rate()
    fitting = (rate for rate in (frame_rate(), *RATES) if np.abs((seconds * rate + 0.5) % 1 - 0.5).max() < ROUNDING)
    return next(fitting, frame_rate())


@contextmanager
def at_rate(rate: float) -> Iterator[None]:
    """Change the scene's rate for a while, and move no keyframe. Caches and simulations count in seconds."""
    render = current_scene().render
    own = render.fps, render.fps_base
    set_frame_rate(rate)
    try:
        yield
    finally:
        render.fps, render.fps_base = own


def animated_blocks() -> set[Any]:
    """Return the data-blocks whose keyframes or strips can move a mesh."""
    data = bpy.data
    return {*data.actions, *data.objects, *data.shape_keys, *data.armatures, *data.meshes}


def retime(blocks: Iterable[Any], factor: float) -> None:
    """Multiply the frame numbers of actions, and of other data-blocks' NLA strips."""
    for block in blocks if factor != 1 else ():
        if isinstance(block, bpy.types.Action):
            _retime_action(block, factor)
        elif block.animation_data:
            for track in block.animation_data.nla_tracks:
                # A strip cannot pass its neighbours, so the one in its way goes first.
                for strip in track.strips[:][:: -1 if factor > 1 else 1]:
                    _retime_strip(strip, factor)


def _retime_action(action: Any, factor: float) -> None:
    for slot in [each.identifier for each in action.slots] if HAS_SLOTS else [None]:
        for curve in action_curves(action, slot):
            _retime_curve(curve, factor)
    if action.use_frame_range:
        action.frame_range = [factor * frame for frame in action.frame_range]


def _retime_curve(curve: Any, factor: float) -> None:
    points = np.empty((len(curve.keyframe_points), 2), np.float32)
    for field in ("co", "handle_left", "handle_right"):
        curve.keyframe_points.foreach_get(field, points.ravel())
        points[:, 0] *= factor
        curve.keyframe_points.foreach_set(field, points.ravel())
    curve.id_data.update_tag()


def _retime_strip(strip: Any, factor: float) -> None:
    fields = "action_frame_start", "action_frame_end", "frame_start", "frame_end", "blend_in", "blend_out"
    values = {field: factor * getattr(strip, field) for field in fields}
    for field in 2 * fields:  # Each of them limits another.
        setattr(strip, f"{field}_raw" if hasattr(strip, f"{field}_raw") else field, values[field])
    for curve in strip.fcurves:
        _retime_curve(curve, factor)
