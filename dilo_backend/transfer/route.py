"""Choose how two meshes are matched: by a model, or by the source's own shape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import FitError, InputError
from dilo_backend.model.dilo import Kind, Model
from dilo_backend.model.storage import load_model, shipped_models
from dilo_backend.registration.meshes import SURE_RIG, Doubt, doubt_about, likeliest_first, rig_of
from dilo_backend.registration.prepare import prepare
from dilo_backend.registration.register import register, register_rigged
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.rig.orientation import UNLIKE, resemblance
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.registration.stand_in import stand_in
from dilo_backend.registration.votes import count_votes
from dilo_backend.registration.warp import likeness, warp
from dilo_backend.threads import side_by_side
from dilo_backend.transfer.result import Report

AUTO, NO_MODEL = "auto", "none"
# Whoever places a few landmarks vouches for the match, so a looser fit is taken.
VOUCHING_LANDMARKS = 4
VOUCHED_COST = 1.3
# A fit that costs less than this needs no second check.
SURE = 0.65
# Two creatures with this much of their skin on a tail are matched directly if they can be, so that the tails move too.
LONG_TAIL = 0.05
# People's votes are trusted to 0.95 on average, and a rod's to 0.33.
MIN_TRUST = 0.65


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
        return not self.stand_in and any(model.kind is Kind.SURFACE for model in self.models)


@dataclass(frozen=True)
class Pairing:
    """Two matched meshes. They have `rigs` if the model has a skeleton.

    `registrations` gives both under one template, a model's or the source's own. With rigs, that is found on demand.
    """

    model: Model | None
    report: Report
    registrations: Callable[[], tuple[Registration, Registration]]
    rigs: tuple[Rig, Rig] | None = None

    @staticmethod
    def of(model: Model | None, source: Registration, target: Registration) -> "Pairing":
        return Pairing(
            model, Report(model.name if model else None, source.misfit, target.misfit), lambda: (source, target)
        )


@dataclass(frozen=True)
class Refusal:
    """Why a model does not serve. It is `final` if a mesh is of the model's kind, which no plain warp suits."""

    reason: str
    final: bool
    advice: str = ""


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
    faces = [model for model in models if model.kind is Kind.FACE]
    return Routes(
        [model for model in models if model not in faces], choice in (AUTO, NO_MODEL), faces[-1] if faces else None
    )


def loaded_model(name: str, loaded: Mapping[str, Model]) -> Model:
    if name not in loaded:
        raise InputError(f"The backend has no model '{name}'; it has: {', '.join(loaded)}")
    return loaded[name]


def pair(routes: Routes, poses: list[Mesh], target: Mesh, cache: Cache) -> Pairing:
    """Match the source, given in some `poses`, with the target, by the first model that fits both."""
    source, refusals = poses[0], []
    vouched = len(source.landmarks) >= VOUCHING_LANDMARKS
    for mesh in (source, target):
        cache.report(f"Fitting {mesh.name}")
    for model in likeliest_first(routes.models, [source, target], cache):
        found = (_by_rigs if model.rigging else _by_template)(model, poses, target, vouched, cache)
        if isinstance(found, Pairing):
            tailed = routes.stand_in and found.rigs and min(rig.tail_share for rig in found.rigs) > LONG_TAIL
            direct = _matched(poses, target, vouched, cache) if tailed else None
            return direct if isinstance(direct, Pairing) else found
        refusals.append(found)
    if routes.stand_in and (vouched or not any(each.final for each in refusals)):
        if isinstance(found := _matched(poses, target, vouched, cache), Pairing):
            return found
        refusals.append(found)
    refusals = [each for each in refusals if each.final][:1] or refusals
    landmarks = "check that the landmarks pair up in order" if len(source.landmarks) else "give a facing or landmarks"
    advice = (
        refusals[0].advice
        or f"Use whole characters, {landmarks}, or train a model on meshes like them with 'dilo train'"
    )
    raise FitError(f"{', and '.join(each.reason for each in refusals)}. {advice}")


def _by_rigs(model: Model, poses: list[Mesh], target: Mesh, vouched: bool, cache: Cache) -> Pairing | Refusal:
    meshes = poses, [target]
    rigs = list(side_by_side(*(partial(rig_of, model, each, cache) for each in meshes)))
    if len(target.landmarks):
        worse = int(rigs[0].confidence.overall >= min(rigs[1].confidence.overall, SURE_RIG))
        rigs[worse] = rig_of(model, meshes[worse], cache, rigs[1 - worse])
    doubts = [doubt_about(rig, vouched) for rig in rigs]
    for (mesh, *_), doubt in zip(meshes, doubts, strict=True):
        if doubt:
            final = any(
                each is not Doubt.KIND and cache(resemblance, model.rigging, rig.surface) > UNLIKE
                for each, rig in zip(doubts, rigs, strict=True)
            )
            return Refusal(doubt.reason(mesh.name, model.name), final, doubt.advice if Doubt.KIND not in doubts else "")
    source, other = rigs

    def registrations() -> tuple[Registration, Registration]:
        first, second = side_by_side(*(partial(cache, register_rigged, model, rig) for rig in rigs))
        return first, second

    return Pairing(model, Report(model.name, source.misfit, other.misfit), registrations, (source, other))


def _by_template(model: Model, poses: list[Mesh], target: Mesh, vouched: bool, cache: Cache) -> Pairing | Refusal:
    def registered(meshes: list[Mesh], reference: Registration | None = None) -> Registration:
        return cache(register, model, [cache(prepare, mesh) for mesh in meshes], reference)

    meshes = poses, [target]
    fits = list(side_by_side(*(partial(registered, each) for each in meshes)))
    worse = int(fits[1].cost >= fits[0].cost)
    # Landmarks match two meshes, and not a mesh and a model: one of them must fit without.
    if (known := fits[1 - worse].cost < 1) and len(target.landmarks):
        fits[worse] = registered(meshes[worse], fits[1 - worse])
    for (mesh, *_), fit in zip(meshes, fits, strict=True):
        if not known or not _usable(fit, vouched):
            return Refusal(Doubt.KIND.reason(mesh.name, model.name), min(each.cost for each in fits) < SURE)
    return Pairing.of(model, *fits)


def _usable(fit: Registration, vouched: bool) -> bool:
    """A middling fit must also keep limbs apart, which on a rod or a cone adjoin all over the mesh."""
    return fit.cost < SURE or (
        fit.cost < (VOUCHED_COST if vouched else 1) and count_votes(fit).trust.mean() > MIN_TRUST
    )


def _matched(poses: list[Mesh], target: Mesh, vouched: bool, cache: Cache) -> Pairing | Refusal:
    """The meshes matched with no model, if they are alike enough."""
    cache.report(f"Matching {poses[0].name} and {target.name}")
    source, fit, is_clear = cache(_directly, poses, target, cache)
    if not _usable(fit, vouched):
        return Refusal(f"{poses[0].name} and {target.name} are too unlike to be matched directly", False)
    if not is_clear:
        return Refusal(
            f"The head of {target.name} cannot be told from its tail",
            True,
            "Give the facing of both meshes, or landmarks",
        )
    return Pairing.of(None, source, fit)


def _directly(poses: list[Mesh], target: Mesh, cache: Cache) -> tuple[Registration, Registration, bool]:
    surface = cache(prepare, target)
    stand_ins = [cache(stand_in, cache(prepare, pose)) for pose in poses]
    source = max(stand_ins, key=lambda each: likeness(each, surface)) if len(poses) > 1 else stand_ins[0]
    return source, *warp(source, surface)
