"""The transfer. The panel, the batch script, the CLI and the Python API all come through here."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from blender_addon.shared.schedule import View, chunks, survey_frames
from blender_addon.shared.wire import DEFAULT_SOFTNESS, FACE_MODEL
from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import FitError, InputError
from dilo_backend.geometry.bones.skinning import SparseBlend
from dilo_backend.model.dilo import Model
from dilo_backend.registration.face.anatomy import anatomy_of
from dilo_backend.registration.meshes import likeliest_first
from dilo_backend.threads import side_by_side, using_threads
from dilo_backend.transfer.armature import Armature, armature_of, decomposed_armature
from dilo_backend.transfer.body import BodyTransfer
from dilo_backend.transfer.face.pipeline import FaceTransfer
from dilo_backend.transfer.face.route import find_pair, is_compact, may_be_facial, moving, neutral
from dilo_backend.transfer.mask import softened
from dilo_backend.transfer.own_armature import OwnArmature, own_armature_of
from dilo_backend.transfer.placement import placement
from dilo_backend.transfer.result import Binding, Motion, Report
from dilo_backend.transfer.route import AUTO, Routes, routes_for
from dilo_backend.transfer.shape_keys.keys import KeyTransfer
from dilo_backend.transfer.sources.bare import recognised


@dataclass(frozen=True)
class Options:
    """Whether the frames are shape `keys`; a factor on the target's offsets; how far masks fade inwards; and
    whether `contacts`, such as planted feet, are corrected.
    """

    keys: bool = False
    strength: float = 1.0
    softness: float = DEFAULT_SOFTNESS
    contacts: bool = True

    def __post_init__(self) -> None:
        if not math.isfinite(self.strength):
            raise InputError(f"The strength must be a finite number, not {self.strength}")
        if not 0 <= self.softness <= 1:
            raise InputError(f"The softness must be from 0 to 1, not {self.softness}")


USUAL = Options()


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Motion):
    """A whole transferred clip, whose frames are at `times` (T,), in seconds."""

    times: np.ndarray
    report: Report
    target: Mesh

    @property
    def faces(self) -> np.ndarray:
        return self.target.faces

    @cached_property
    def armature(self) -> Armature:
        """The target's skeleton and skin weights. Its `poses(result)` are this motion."""
        if self.binding.bones:
            return armature_of(self.binding, self.target.name)
        survey = survey_frames(len(self.root))
        return decomposed_armature(self.binding, self.target, self.rotations[survey], self.positions[survey])

    @cached_property
    def own_armature(self) -> OwnArmature:
        """The bones that the target came with. Their `matrices(result)` are this motion."""
        return own_armature_of(self.binding, self.target)


class Transfer:
    """A source bound to a target, ready to move any number of the source's frames.

    `survey` is the source with its rest mesh if known, and a few frames from across the clip, the first
    one first.
    """

    @torch.no_grad()
    def __init__(
        self, routes: Routes, survey: Clip, target: Mesh, options: Options = USUAL, cache: Cache | None = None
    ) -> None:
        if len(survey.landmarks) != len(target.landmarks):
            raise InputError(
                f"Landmarks come in pairs, but {survey.name} has {len(survey.landmarks)} "
                f"and {target.name} has {len(target.landmarks)}"
            )
        cache, source = cache or Cache(), survey.poses()[0]
        source.check_surface()
        target.check_surface()
        self.target = target = softened(target, options.softness)
        self._source_place, self._target_place = placement(source, cache), placement(target, cache)
        self._survey = survey.vertices
        survey = replace(
            survey,
            vertices=self._source_place.homewards(survey.vertices),
            rest=None if survey.rest is None else self._source_place.home,
            mask=softened(source, options.softness).mask,
        )
        target = replace(target, vertices=self._target_place.home)
        self.source_name, self._source_count = survey.name, survey.vertices.shape[1]
        self.route = (
            KeyTransfer(routes, survey, target, cache)
            if options.keys
            else _animating(routes, survey, target, options, cache)
        )
        self.report, self.strength = self.route.report, options.strength
        # Whether the frames pose all of the target, rather than a face or a part of it.
        self.whole = isinstance(self.route, BodyTransfer) and survey.mask is None and target.mask is None
        self._view = View.PARTS if self.whole and self.strength == 1 else View.VERTICES
        # Only a skeleton has no face, which would give every vertex of the target an offset.
        self._target_count = 0 if survey.hints.is_bare and self._view is View.PARTS else len(target.vertices)
        # How the target's vertices blend a displacement's moves, once a frame has had one.
        self.spread: SparseBlend | None = None
        self._binding: Binding | None = None

    @property
    def binding(self) -> Binding:
        return self._binding or self(self._survey[:1]).binding

    @cached_property
    def armature(self) -> Armature:
        if self.binding.bones:
            return armature_of(self.binding, self.target.name)
        survey = self(self._survey)
        return decomposed_armature(self.binding, self.target, survey.rotations, survey.positions)

    @cached_property
    def own_armature(self) -> OwnArmature:
        return own_armature_of(self.binding, self.target)

    def of_clip(self, count: int, frames: Callable[[slice], np.ndarray]) -> Motion:
        """Return the motion for so many frames, in chunks that threads share. `frames` gives a chunk's (T, V, 3)."""
        runs = chunks(count, self._source_count, self._target_count, self._view)
        with using_threads(1) if len(runs) == 1 and self._view is not View.VERTICES else nullcontext():
            return Motion.joined(list(side_by_side(*(partial(lambda run: self(frames(run)), run) for run in runs))))

    @torch.no_grad()
    def __call__(self, source_frames: np.ndarray) -> Motion:
        if source_frames.shape[1] != self._source_count:
            raise InputError(f"{self.source_name} went from {self._source_count} to {source_frames.shape[1]} vertices")
        motion = self._target_place.outwards(self.route(self._source_place.homewards(source_frames)))
        if self.target.mask is not None:
            motion = motion.scaled(self.target.mask[:, None], travels=False)
        if self.strength != 1:
            motion = motion.scaled(self.strength, travels=True)
        self._binding = motion.binding
        if motion.displacement:
            self.spread = motion.displacement.spread
        return motion


def _animating(
    routes: Routes, survey: Clip, target: Mesh, options: Options, cache: Cache
) -> BodyTransfer | FaceTransfer | KeyTransfer:
    """As faces if either mesh is a head, or nothing but the head moves; else as bodies."""
    if survey.hints.is_bare:
        model, survey = recognised(likeliest_first(routes.models, [target], cache), survey, cache)
        return BodyTransfer(Routes([model], stand_in=False, face=None), survey, target, options.contacts, cache)
    rest, only_faces = neutral(survey), routes.only_faces
    if routes.limbless:
        if survey.rest is None and len(survey.vertices) == 1:
            raise InputError(f"{survey.name} is a single pose; give its neutral face too, as 'rest'")
        return KeyTransfer(routes, replace(survey, rest=rest.vertices), target, cache)

    def as_faces(thorough: bool) -> FaceTransfer | None:
        if not (faces := find_pair(routes, rest, target, cache, thorough)):
            return None
        on_head = faces[0].welded_numbers[moving(survey, rest)] >= 0
        if only_faces or faces[0].is_head or faces[1].is_head or on_head.all():
            return cache(FaceTransfer, *faces, survey.mask, target.mask is not None)
        return None

    if (only_faces or may_be_facial(survey, rest)) and (found := as_faces(only_faces or is_compact(target))):
        return found
    try:
        return BodyTransfer(routes, survey, target, options.contacts, cache)
    except FitError:
        if any(map(is_compact, (rest, target))) and (found := as_faces(thorough=True)):
            return found
        raise


def transfer(
    source: Clip,
    target: Mesh,
    model: Model | str | Path | Routes = AUTO,
    options: Options = USUAL,
    cache: Cache | None = None,
) -> Result:
    """Make `target` move as `source` does.

    `model` is "auto", "none" to match the meshes directly, a shipped model's name, a file, or a loaded model.
    """
    count = len(source.vertices)
    survey = replace(source, vertices=source.vertices[survey_frames(count)], names=())
    move = Transfer(routes_for(model), survey, target, options, cache)
    motion = move.of_clip(count, source.vertices.__getitem__)
    return Result(
        motion.binding,
        motion.rotations,
        motion.positions,
        motion.root,
        motion.offsets,
        motion.displacement,
        times=source.times,
        report=move.report,
        target=target,
    )


def expressions(routes: Routes) -> Clip:
    """The face model's own head with its named expressions: a source for heads that have none."""
    if routes.face is None:
        raise InputError(f"Expressions need a face model, such as '{FACE_MODEL}'")
    with torch.no_grad():
        return anatomy_of(routes.face).expressions()
