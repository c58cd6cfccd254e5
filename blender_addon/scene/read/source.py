"""Read the source as Blender evaluates it, in world space."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from ...shared.errors import TransferError
from ...shared.schedule import READ_SECONDS, survey_frames
from ...tasks.request import Character, Take
from ..characters import props_among
from ..compat import mesh_positions
from ..objects import (
    evaluated,
    keeping_frame,
    mesh_object,
    settled_object,
    shape_keys,
    show_frame,
    transformed,
)
from ..write.record import read_record
from .key_source import animated_keys
from .placement import Placer
from .shape import Shape, Survey, joined, modelled, shape_of, shaping
from .stage import can_stage, stage, strike
from .takes import playing

# Of the source's spread. Evaluating a frame twice differs by far less.
UNCHANGED = 1e-3
# Fewer frames do not repay checking the stage.
STAGED_FRAMES = 24

Value = TypeVar("Value")


class Source:
    """The frames of all takes, in a row. Props are left out. It must be closed."""

    def __init__(self, character: Character, takes: Sequence[Take]) -> None:
        self.character, props = character, props_among(list(map(mesh_object, character.parts)))
        self.parts = [name for name in character.parts if name not in props]
        self.frames = [(take.action, round(at * take.speed, 4)) for take in takes for at in take.times]
        # Whether shape keys move on top of a rig, as a face's do.
        self.is_expressive = False
        self._counts: dict[str, int] = {}
        self._staged = False

    def close(self) -> None:
        strike()

    def survey(self, group: str | None) -> Generator[None, None, Survey]:
        key_values: dict[str, list[list[float]]] = {name: [] for name in self.parts}

        def with_keys(objects: list[Any], scene: Any) -> np.ndarray:
            for obj in objects:
                key_values[obj.name].append([key.value for key in shape_keys(obj)])
            return self._vertices(objects, scene)

        frames = [self.frames[index] for index in survey_frames(len(self.frames))]
        vertices = np.stack((yield from self._each(frames, with_keys)))
        ((shape, rest),) = yield from self._each(frames[:1], lambda own, _: self._at_rest(own, key_values, group))
        if len(self.frames) > STAGED_FRAMES and can_stage():
            strike()  # An undo may have brought an old one back.
            # Drivers and scripts may read the scene that is shown, and then only that one gives the right frames.
            self._staged = True
            try:
                self._staged = _alike(vertices, np.stack((yield from self._each(frames, self._vertices))))
            except TransferError:
                self._staged = False
        return Survey(f"'{self.character.name}'", vertices, shape, rest)

    def read(self, chunk: slice) -> Generator[None, None, np.ndarray]:
        return np.stack((yield from self._each(self.frames[chunk], self._vertices)))

    def check_unchanged(self, survey: Survey) -> Generator[None, None, None]:
        if not _alike(survey.vertices[:1], (yield from self.read(slice(1)))):
            raise TransferError(f"{survey.name} was changed during the transfer; run it again")

    def _each(
        self, frames: Sequence[tuple[str | None, float]], read: Callable[[list[Any], Any], Value]
    ) -> Generator[None, None, list[Value]]:
        """What `read` makes of the objects and the scene on each frame. Between steps all is as the user left it."""
        values: list[Value] = []
        while len(values) < len(frames):
            objects = list(map(settled_object, self.parts))
            action, alike = next(groupby(frames[len(values) :], itemgetter(0)))
            deadline = time.monotonic() + READ_SECONDS
            place = nullcontext(stage(self.parts)) if self._staged else keeping_frame()
            with place as scene, playing(self.character, action):
                for _, frame in alike:
                    (show_frame if self.frames == [(None, frame)] else scene.frame_set)(
                        int(frame // 1), subframe=frame % 1
                    )
                    values.append(read(objects, scene))
                    if time.monotonic() > deadline:
                        break
            yield
        return values

    def _vertices(self, objects: list[Any], scene: Any) -> np.ndarray:
        graph = scene.view_layers[0].depsgraph if self._staged else None
        parts = [read_vertices(obj, graph) for obj in objects]
        for obj, points in zip(objects, parts, strict=True):
            if (count := self._counts.setdefault(obj.name, len(points))) != len(points):
                raise TransferError(
                    f"'{obj.name}' has {len(points)} vertices on frame {scene.frame_current} but had "
                    f"{count}; leave it unedited, and turn off modifiers that rebuild the mesh as it moves"
                )
        return np.concatenate(parts)

    def _at_rest(
        self, objects: list[Any], key_values: dict[str, list[list[float]]], group: str | None
    ) -> tuple[Shape, bool]:
        """The character as modelled, and true; or if that is unknown, as it is on the current frame."""
        placer, shapes = Placer(objects), []
        # A cache's base mesh is just one of its frames.
        if all(modifier.type != "MESH_SEQUENCE_CACHE" for obj in objects for modifier in obj.modifiers):
            for obj in objects:
                moving = _moving_keys(obj, np.array(key_values[obj.name]))
                self.is_expressive |= bool(moving and obj.find_armature())
                shapes.append(modelled(obj, shaping(obj), moving, group).placed(placer.standing(obj)))
        known = [len(shape.vertices) for shape in shapes] == [self._counts[obj.name] for obj in objects]
        if not known:
            shapes = [shape_of(obj, evaluated(obj).data, group).placed(obj.matrix_world) for obj in objects]
        return joined(self.character.name, shapes, group), known


def read_vertices(obj: Any, graph: Any = None) -> np.ndarray:
    """World-space vertices (V, 3) on the current frame of the scene that is shown, or of a dependency graph."""
    shown = obj.evaluated_get(graph) if graph else evaluated(obj)
    return transformed(mesh_positions(shown.data), shown.matrix_world)


def _alike(frames: np.ndarray, others: np.ndarray) -> bool:
    spread = np.std(frames[0] - frames[0].mean(0)) if frames.size else 0
    return np.allclose(frames, others, rtol=0, atol=UNCHANGED * spread)


def _moving_keys(obj: Any, values: np.ndarray) -> set[str]:
    """Shape keys that hold one value over the frames (T, K) are part of the shape, as in most character creators."""
    if len(values) == 1:
        return animated_keys(obj)
    varying = {key.name for key, spread in zip(shape_keys(obj), np.ptp(values, axis=0), strict=True) if spread}
    return varying | set(read_record(obj).keys)
