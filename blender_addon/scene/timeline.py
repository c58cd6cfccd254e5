"""Moving the playhead. Frames here are those of keyframes, which Time Stretching maps to other frames of the scene."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .objects import current_scene


def time_stretch(scene: Any) -> float:
    """Return how many of the scene's frames one frame of an action takes."""
    return scene.render.frame_map_new / scene.render.frame_map_old


def current_frame() -> int:
    """Return the frame nearest to the playhead."""
    return round(current_scene().frame_current_final)


def set_frame(scene: Any, frame: float) -> None:
    """Evaluate a scene at the time of a keyframe on `frame`."""
    time = round(frame * time_stretch(scene), 6)
    scene.frame_set(math.floor(time), subframe=time % 1)


@contextmanager
def keeping_frame() -> Iterator[Any]:
    """Yield the scene, and afterwards put its playhead back."""
    scene = current_scene()
    frame, subframe = scene.frame_current, scene.frame_subframe
    try:
        yield scene
    finally:
        show_frame(frame, subframe)


def show_frame(frame: int, subframe: float = 0) -> None:
    """Put the playhead on one of the scene's own frames. If it is there already, poses that are not keyed stay."""
    if (current_scene().frame_current, current_scene().frame_subframe) != (frame, subframe):
        current_scene().frame_set(frame, subframe=subframe)
