"""Choose how two meshes are matched: by a model, or by the source's own shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import FitError, InputError
from dilo_backend.model.dilo import Model
from dilo_backend.model.generator import BlendGenerator
from dilo_backend.model.storage import load_model, shipped_models
from dilo_backend.registration.face.anatomy import is_face_model
from dilo_backend.registration.prepare import prepare
from dilo_backend.registration.register import register
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.sheets import without_sheets
from dilo_backend.registration.stand_in import stand_in
from dilo_backend.registration.votes import count_votes
from dilo_backend.registration.warp import likeness, warp
from dilo_backend.threads import side_by_side
from dilo_backend.transfer.memory import Memory
from dilo_backend.transfer.result import Report

AUTO, NO_MODEL = "auto", "none"
# Whoever places a few landmarks vouches for the match, so a looser fit is taken.
VOUCHING_LANDMARKS = 4
VOUCHED_DOUBT = 1.3
# No second attempt improves on a fit with less doubt than this.
SURE = 0.65
# People's votes are trusted to 0.95 on average, a toy's under a hat to 0.73, and a rod's to 0.33.
MIN_TRUST = 0.65
# Four times the starts take about three times as long, which only a failed or a guided fit is worth.
EXTRA_EFFORT = 4


@dataclass(frozen=True)
class Routes:
    """The body models to try, whether the source may stand in when none fits, and the model for faces."""

    models: list[Model]
    stand_in: bool
    face: Model | None

    @property
    def only_faces(self) -> bool:
        return not (self.models or self.stand_in)

    @property
    def limbless(self) -> bool:
        """Whether the one model to use is of something whose skin slides, and that has no feet to stand on."""
        return not self.stand_in and any(isinstance(model.generator, BlendGenerator) for model in self.models)


@dataclass(frozen=True)
class Pairing:
    """Both meshes under one template: a model's, or the source's own."""

    model: Model | None
    source: Registration
    target: Registration

    @property
    def report(self) -> Report:
        return Report(self.model.name if self.model else None, self.source.misfit, self.target.misfit)


def routes_for(choice: Model | str | Path | Routes, loaded: Mapping[str, Model] | None = None) -> Routes:
    """Read the user's choice, among the `loaded` models if given, and else among shipped models and files."""
    if isinstance(choice, Routes):
        return choice
    if isinstance(choice, Model):
        models = [choice]
    elif choice == NO_MODEL:
        models = []
    elif choice == AUTO:
        models = [load_model(name) for name in shipped_models()] if loaded is None else list(loaded.values())
    else:
        models = [load_model(choice) if loaded is None else loaded_model(str(choice), loaded)]
    faces = [model for model in models if is_face_model(model)]
    return Routes(
        [model for model in models if model not in faces], choice in (AUTO, NO_MODEL), faces[-1] if faces else None
    )


def loaded_model(name: str, loaded: Mapping[str, Model]) -> Model:
    if name not in loaded:
        raise InputError(f"The backend has no model '{name}'; it has: {', '.join(loaded)}")
    return loaded[name]


def register_poses(model: Model, poses: list[Mesh], memory: Memory | None = None) -> Registration:
    """Register a mesh as it is, and if that goes badly, without its cape and the brim of its hat."""
    memory = memory or Memory()
    whole = register(model, [memory(prepare, pose) for pose in poses])
    if whole.doubt < SURE or not (bare := without_sheets(whole.surface)):
        return whole
    return min(whole, register(model, [bare]), key=lambda each: each.doubt)


def _usable(fit: Registration, limit: float) -> bool:
    """A middling fit must also keep limbs apart, which on a rod or a cone adjoin all over the mesh."""
    if fit.doubt < SURE:
        return True
    return fit.doubt < limit and count_votes(fit).trust.mean() > MIN_TRUST


def pair(routes: Routes, poses: list[Mesh], target: Mesh, memory: Memory) -> Pairing:
    """Steps 1 and 2, for the source's `poses` and the target."""
    source = poses[0]
    limit = VOUCHED_DOUBT if len(source.landmarks) >= VOUCHING_LANDMARKS else 1
    fitting, refusals, direct = [], [], routes.stand_in
    for model in routes.models:
        fits = _by_model(model, poses, target, memory)
        if unfit := [mesh for mesh, fit in zip((source, target), fits, strict=True) if not _usable(fit, limit)]:
            refusals.append(f"{unfit[0].name} does not fit the '{model.name}' model")
            # A person can be warped onto much that is no match, so only landmarks may vouch for that.
            direct &= limit > 1 or min(fit.doubt for fit in fits) >= SURE
        else:
            fitting.append(Pairing(model, *fits))
    if fitting:
        return min(fitting, key=lambda each: max(each.source.doubt, each.target.doubt))
    if direct:
        memory.report(f"Matching {source.name} and {target.name}")
        if _usable((paired := memory(_directly, poses, target, memory)).target, limit):
            return paired
        refusals.append(f"{source.name} and {target.name} are too unlike to be matched directly")
    advice = "check that the landmarks pair up in order" if len(source.landmarks) else "give landmarks"
    raise FitError(
        f"{', and '.join(refusals)}. Use whole characters without props, {advice}, "
        "or train a model on meshes like them with 'dilo train'"
    )


def _by_model(model: Model, poses: list[Mesh], target: Mesh, memory: Memory) -> list[Registration]:
    """The source's and the target's registration. If one fits, the other is tried harder, or led by landmarks."""
    meshes = poses, [target]
    for each in meshes:
        memory.report(f"Fitting {each[0].name}")
    fits = list(side_by_side(*(partial(memory, register_poses, model, each, memory) for each in meshes)))
    worse = int(fits[1].doubt >= fits[0].doubt)
    surer = fits[1 - worse]
    if surer.doubt < 1 and len(target.landmarks):
        fits[worse] = memory(register, model, [fits[worse].surface], surer, EXTRA_EFFORT)
    elif surer.doubt < 1 <= fits[worse].doubt:
        fits[worse] = memory(register, model, [memory(prepare, mesh) for mesh in meshes[worse]], None, EXTRA_EFFORT)
    elif surer.doubt >= 1:
        return [replace(fit, doubt=math.inf) for fit in fits]  # Landmarks match meshes, not a mesh and a model.
    return fits


def _directly(poses: list[Mesh], target: Mesh, memory: Memory) -> Pairing:
    surface = memory(prepare, target)
    stand_ins = [memory(stand_in, memory(prepare, pose)) for pose in poses]
    giver = max(stand_ins, key=lambda each: likeness(each, surface)) if len(poses) > 1 else stand_ins[0]
    return Pairing(None, giver, warp(giver, surface))
