"""Choose how two meshes are matched: by a model, or by the source's own shape."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import FitError, InputError
from dilo_backend.model.dilo import Model
from dilo_backend.model.storage import load_model, shipped_models
from dilo_backend.transfer.clusters import Clusters
from dilo_backend.transfer.prepare import prepare
from dilo_backend.transfer.register import register
from dilo_backend.transfer.registration import Registration
from dilo_backend.transfer.sheets import without_sheets
from dilo_backend.transfer.stand_in import stand_in
from dilo_backend.transfer.votes import count_votes
from dilo_backend.transfer.warp import likeness, warp

AUTO, NO_MODEL = "auto", "none"
# Whoever places a few landmarks vouches for the match, so a looser fit is taken.
VOUCHING_LANDMARKS = 4
VOUCHED_DOUBT = 1.3
# No second attempt improves on a fit with less doubt than this.
SURE = 0.65
# People's votes are trusted to 0.95 on average, a toy's under a hat to 0.73, and a rod's to 0.33.
MIN_TRUST = 0.65

Registrar = Callable[[Model, list[Mesh]], Registration]


@dataclass(frozen=True)
class Routes:
    """The models to try, and whether the source may stand in when none fits."""

    models: list[Model]
    stand_in: bool


@dataclass(frozen=True)
class Pairing:
    """Both meshes under one template: a model's, or the source's own."""

    model: Model | None
    source: Registration
    target: Registration


def routes_for(choice: Model | str | Path, loaded: Mapping[str, Model] | None = None) -> Routes:
    """Read the user's choice, among the `loaded` models if given, and else among shipped models and files."""
    if isinstance(choice, Model):
        return Routes([choice], False)
    if choice == NO_MODEL:
        return Routes([], True)
    if loaded is None:
        names = shipped_models() if choice == AUTO else [choice]
        return Routes([load_model(name) for name in names], choice == AUTO)
    return Routes(list(loaded.values()), True) if choice == AUTO else Routes([loaded_model(str(choice), loaded)], False)


def loaded_model(name: str, loaded: Mapping[str, Model]) -> Model:
    if name not in loaded:
        raise InputError(f"The backend has no model '{name}'; it has: {', '.join(loaded)}")
    return loaded[name]


def register_poses(model: Model, poses: list[Mesh]) -> Registration:
    """Register a mesh as it is, and if that goes badly, without its cape and the brim of its hat."""
    whole = register(model, [prepare(pose) for pose in poses])
    if whole.doubt < SURE or not (bare := without_sheets(whole.surface)):
        return whole
    return min(whole, register(model, [bare]), key=lambda each: each.doubt)


def _keeps_limbs_apart(fit: Registration) -> bool:
    """False where limbs that are far apart on the template adjoin all over the mesh, as on a rod or a ball."""
    return fit.doubt < SURE or count_votes(fit, Clusters(fit.surface)).trust.mean() > MIN_TRUST


def pair(routes: Routes, poses: list[Mesh], target: Mesh, registered: Registrar) -> Pairing:
    """Steps 1 and 2, for the source's `poses` and the target."""
    source = poses[0]
    if len(source.landmarks) != len(target.landmarks):
        raise InputError(
            f"Landmarks come in pairs, but {source.name} has {len(source.landmarks)} "
            f"and {target.name} has {len(target.landmarks)}"
        )
    limit = VOUCHED_DOUBT if len(source.landmarks) >= VOUCHING_LANDMARKS else 1
    fitting, refusals = [], []
    for model in routes.models:
        fits = _by_model(model, poses, target, registered)
        if unfit := next((fit for fit in fits if not (fit.doubt < limit and _keeps_limbs_apart(fit))), None):
            refusals.append(f"{unfit.surface.mesh.name} does not fit the '{model.name}' model")
        else:
            fitting.append((max(fit.doubt for fit in fits), Pairing(model, *fits)))
    if fitting:
        return min(fitting, key=lambda each: each[0])[1]
    if routes.stand_in:
        surface = prepare(target)
        stand_ins = [stand_in(prepare(pose)) for pose in poses]
        giver = max(stand_ins, key=lambda each: likeness(each, surface)) if len(poses) > 1 else stand_ins[0]
        if (taker := warp(giver, surface)).doubt < limit:
            return Pairing(None, giver, taker)
        refusals.append(f"{source.name} and {target.name} are too unlike to be matched directly")
    raise FitError(
        f"{', and '.join(refusals)}. Use whole characters without props, give landmarks, "
        "or train a model on meshes like them with 'dilo train'"
    )


def _by_model(model: Model, poses: list[Mesh], target: Mesh, registered: Registrar) -> list[Registration]:
    """The source's and the target's registration; the source's alone if it fails and no landmarks could save it."""
    giver = registered(model, poses)
    if not len(target.landmarks):
        return [giver, registered(model, [target])] if giver.doubt < 1 else [giver]
    # Landmarks say how the meshes match each other, not the model, so the surer fit leads the other.
    taker = registered(model, [target])
    if min(giver.doubt, taker.doubt) >= 1:
        return [replace(giver, doubt=math.inf)]
    if giver.doubt > taker.doubt:
        return [register(model, [giver.surface], taker), taker]
    return [giver, register(model, [taker.surface], giver)]
