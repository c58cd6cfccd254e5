"""Have Blender's FBX exporter write a take for each clip, with thinned keyframes.

By itself it makes a take of each strip of each object, and so cannot keep a clip's bones and shape keys together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import bpy
import numpy as np

from ..motion.thinning import simplified
from ..scene.objects import current_scene
from .jobs import Clip
from .timing import Limits, scene_frames

RIGID = ("Lcl Translation", "Lcl Scaling")


@contextmanager
def takes_for(clips: list[Clip], limits: Limits) -> Iterator[None]:
    """Take the place of the exporter's choice of takes for a while. Several clips each start at time zero."""
    exporter: Any = import_module("io_scene_fbx.export_fbx_bin")

    def animations(scene_data: Any) -> tuple[list[Any], set[Any], float, float]:
        takes = list[Any]()
        for clip, label in zip(clips, labels, strict=True):
            frames = scene_frames([clip])
            if take := exporter.fbx_animations_do(scene_data, label, frames[0], frames[-1], len(clips) > 1):
                takes.append((*take[:3], (clip.take.action or current_scene().name).encode(), *take[4:]))
        every = [
            (element, name, node[1])
            for take in takes
            for element, own in take[1].items()
            for name, node in own[1].items()
        ]
        # Most of a skeleton's locations and scales never change, and would take two thirds of the file.
        animated = {
            (element, name) for element, name, curves in every if _thin(curves, name, limits) or name not in RIGID
        }
        for element, (_, nodes) in (each for take in takes for each in take[1].items()):
            for name in [each for each in nodes if (element, each) not in animated]:
                del nodes[name]
        current_scene().frame_set(current_scene().frame_current)
        return takes, animated, min((take[4] for take in takes), default=0), max((take[5] for take in takes), default=0)

    # The exporter tells takes apart by a data-block each.
    labels = [bpy.data.texts.new("Take") for _ in clips]
    original, exporter.fbx_animations = exporter.fbx_animations, animations
    try:
        yield
    finally:
        exporter.fbx_animations = original
        bpy.data.batch_remove(labels)


def _thin(curves: dict[str, tuple[Any, ...]], name: str, limits: Limits) -> bool:
    """Thin a property's curves, all alike, and return whether they ever leave the value that it has without them."""
    # Before Blender 4.0 a curve is a list of points, and not an array each of times and values.
    points = [curve[2] if isinstance(curve[2], tuple) else np.transpose(curve[2]) for curve in curves.values()]
    times, values = points[0][0], np.column_stack([own[1] for own in points])
    limit = {"Lcl Rotation": np.degrees(limits.angle), "Lcl Translation": limits.distance}.get(name, limits.angle)
    kept = simplified(times.astype(float), values[None], limit)[0]
    for (axis, (key, default, before, written)), own in zip(curves.items(), values.T, strict=True):
        pair = times[kept], own[kept]
        curves[axis] = key, default, pair if isinstance(before, tuple) else list(zip(*pair, strict=True)), written
    return bool(np.abs(values - [curve[1] for curve in curves.values()]).max() > limit)
