"""Read the source as Blender evaluates it, in world space."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, nullcontext
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import bpy
import numpy as np

from ...shared.errors import TransferError
from ...shared.schedule import READ_SECONDS, chunks, survey_frames
from ..characters import meshes_of, props_among
from ..compat import mesh_positions
from ..fingerprints import fingerprint, rounding_error
from ..objects import edited_error, evaluated, mesh_object, settled_object, shape_keys, transformed
from ..ownership.shape_keys import animated_keys, transferred_keys
from ..request import Character, Take
from ..timeline import current_frame, keeping_frame, set_frame
from .isolation import can_isolate, isolated_scene, remove_isolated_scene
from .placement import Placer
from .seams import Seams
from .shape import Shape, Survey, joined, modelled, shape_of, shaping
from .takes import action_digest, playing

# As a share of the standard deviation of the source's vertices. Evaluating a frame twice differs by far less.
UNCHANGED = 1e-3
# Fewer frames do not repay checking the isolated scene.
ISOLATED_FRAMES = 24
# Turning a Mirror's merging off makes Blender rebuild the subdivision. Such a step lasts this many rebuilds.
REBUILDS = 4

Value = TypeVar("Value")


class Source:
    """Reads the frames of all takes, in a row, without the character's props. It must be closed."""

    def __init__(self, character: Character, takes: Sequence[Take]) -> None:
        self.character, self.parts = character, self._parts_of(character)
        self.frames = [(take.action, round(at * take.speed, 4)) for take in takes for at in take.times]
        self.surveyed = [self.frames[index] for index in survey_frames(len(self.frames))]
        # Whether shape keys move on top of a rig, as a face's do.
        self.is_expressive = False
        self._counts: dict[str, int] = {}
        self._isolated = False
        self._seams: dict[str, Seams] = {}
        self._fingerprints: dict[tuple[str | None, float], float] = {}
        self._tolerance = 0.0
        # Blender reports no edit of an action that is not assigned.
        self._digests = {take.action: action_digest(character, take.action) for take in takes if take.action}

    def close(self) -> None:
        remove_isolated_scene()

    def survey(self, group: str | None) -> Generator[None, None, Survey]:
        """Return a few frames from across the clip, and the rest shape with the mask `group`."""
        key_values: dict[str, list[list[float]]] = {name: [] for name in self.parts}

        def with_keys(objects: list[Any], scene: Any) -> np.ndarray:
            for obj in objects:
                key_values[obj.name].append([key.value for key in shape_keys(obj)])
            return self._vertices(objects, scene)

        frames = self.surveyed
        vertices = np.stack((yield from self._each(frames, with_keys)))
        self._tolerance = UNCHANGED * float(np.std(vertices[0] - vertices[0].mean(0))) if vertices.size else 0
        for seams in self._seams.values():  # The rest shape is read with merging on.
            seams.have_opened = False
        ((shape, rest),) = yield from self._each(frames[:1], lambda own, _: self._at_rest(own, key_values, group))
        if len(self.frames) > ISOLATED_FRAMES and can_isolate():
            remove_isolated_scene()  # An undo may have brought an old one back.
            # Drivers and scripts may read the scene that is shown, and then only that one gives the right frames.
            self._isolated = True
            try:
                self._isolated = self._alike(vertices, np.stack((yield from self._each(frames, self._vertices))))
            except TransferError:
                self._isolated = False
        return Survey(f"'{self.character.name}'", vertices, shape, rest)

    def read(self, chunk: slice) -> Generator[None, None, np.ndarray]:
        """Return the world-space vertices (T, V, 3) of a run of frames."""
        return self._checked(chunk, self._vertices)

    def motion(self, chunk: slice) -> Generator[None, None, np.ndarray]:
        """Return what the backend takes for a run of frames: the vertices, or the matrices (T, J, 3, 4) of a rig."""
        return self.read(chunk)

    def check_unchanged(self, survey: Survey, disturbed: bool) -> Generator[None, None, None]:
        """Raise an error if the source has been edited since the `survey`. If `disturbed`, read every frame again."""
        if self._digests != {name: action_digest(self.character, name) for name in self._digests}:
            raise edited_error(self.character.name)
        surveyed = self.surveyed[: None if disturbed else 1]
        now = np.stack((yield from self._each(surveyed, self._vertices)))
        if not self._alike(survey.vertices[: len(surveyed)], now):
            raise edited_error(self.character.name)
        for chunk in chunks(len(self.frames), survey.vertices.shape[1]) if disturbed else ():
            yield from self.motion(chunk)

    def _parts_of(self, character: Character) -> list[str]:
        props = props_among(list(map(mesh_object, meshes_of(character))))
        return [name for name in character.parts if name not in props]

    def _found(self, name: str) -> Any:
        return settled_object(name)

    def _alike(self, frames: np.ndarray, others: np.ndarray) -> bool:
        return bool(np.abs(frames - others).max(initial=0) <= self._tolerance)

    def _graph(self, scene: Any) -> Any:
        return scene.view_layers[0].depsgraph if self._isolated else bpy.context.evaluated_depsgraph_get()

    def _checked(
        self, chunk: slice, read: Callable[[list[Any], Any], np.ndarray], needed: Sequence[str] = ()
    ) -> Generator[None, None, np.ndarray]:
        """Return `_each` for a run of frames. One that is read twice must be the same."""
        frames = self.frames[chunk]
        values = np.stack((yield from self._each(frames, read, needed)))
        for frame, own in zip(frames, values, strict=True):
            now = fingerprint(own)
            change = abs(now - self._fingerprints.setdefault(frame, now))
            if change and change > self._tolerance + rounding_error(own):
                raise edited_error(self.character.name)
        return values

    def _each(
        self,
        frames: Sequence[tuple[str | None, float]],
        read: Callable[[list[Any], Any], Value],
        needed: Sequence[str] = (),
    ) -> Generator[None, None, list[Value]]:
        """Return `read(objects, scene)` for each frame. Between steps the scene is as the user left it.

        `needed` are the objects that must be evaluated, if not the parts.
        """
        values: list[Value] = []
        while len(values) < len(frames):
            objects = list(map(self._found, self.parts))
            action, alike = next(groupby(frames[len(values) :], itemgetter(0)))
            start, deadline = time.monotonic(), 0.0
            opened = [obj for obj in objects if obj.name in self._seams and self._seams[obj.name].have_opened]
            place = nullcontext(isolated_scene(needed or self.parts)) if self._isolated else keeping_frame()
            with place as scene, playing(self.character, action), ExitStack() as undo:
                for obj in opened:
                    self._seams[obj.name].stop_merging(obj, undo)
                for _, frame in alike:
                    # Setting the frame of the current pose would discard what is not keyed.
                    if self.frames != [(None, frame)] or frame != current_frame():
                        set_frame(scene, frame)
                    values.append(read(objects, scene))
                    now = time.monotonic()
                    deadline = deadline or start + max(READ_SECONDS, REBUILDS * (now - start) if opened else 0)
                    if now > deadline:
                        break
            yield
        return values

    def _vertices(self, objects: list[Any], scene: Any) -> np.ndarray:
        graph = scene.view_layers[0].depsgraph if self._isolated else None
        parts = [self._read_object(obj, graph) for obj in objects]
        for obj, points in zip(objects, parts, strict=True):
            if (count := self._counts.setdefault(obj.name, len(points))) != len(points):
                raise TransferError(
                    f"'{obj.name}' has {len(points)} vertices on frame {scene.frame_current} but had "
                    f"{count}; leave it unedited, and turn off modifiers that rebuild the mesh as it moves"
                )
        return np.concatenate(parts)

    def _read_object(self, obj: Any, graph: Any) -> np.ndarray:
        if obj.name not in self._seams:
            self._seams[obj.name] = Seams(obj, shaping(obj))
        seams, shown = self._seams[obj.name], obj.evaluated_get(graph) if graph else evaluated(obj)
        world = np.array(shown.matrix_world)
        return transformed(seams.positions(obj, graph) if seams.mirrors else mesh_positions(shown.data), world)

    def _at_rest(
        self, objects: list[Any], key_values: dict[str, list[list[float]]], group: str | None
    ) -> tuple[Shape, bool]:
        """Return the rest shape and True; or, if there is none, the shape on the current frame and False."""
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


def read_vertices(obj: Any) -> np.ndarray:
    """Return the world-space vertices (V, 3) that Blender shows on the current frame."""
    shown = evaluated(obj)
    return transformed(mesh_positions(shown.data), shown.matrix_world)


def _moving_keys(obj: Any, values: np.ndarray) -> set[str]:
    """Return the keys whose `values` (T, K) vary. Constant ones are part of the shape, as in character creators."""
    if len(values) == 1:
        return animated_keys(obj)
    varying = {key.name for key, spread in zip(shape_keys(obj), np.ptp(values, axis=0), strict=True) if spread}
    return varying | transferred_keys(obj)
