"""Register one mesh to one model, through the cache, and say why that cannot be trusted."""

from dataclasses import astuple
from enum import Enum
from functools import partial

import torch

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import FitError
from dilo_backend.model.dilo import Model
from dilo_backend.model.storage import shipped_models
from dilo_backend.registration.prepare import prepare
from dilo_backend.registration.refine import refined
from dilo_backend.registration.register import register, register_rigged
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.rig.bind import bind
from dilo_backend.registration.rig.from_skin import rig_from_skin
from dilo_backend.registration.rig.orientation import resemblance
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.registration.rig.straightest import straighter_pose
from dilo_backend.threads import side_by_side

# Of a mesh in several poses, up to this many are bound, until one stands as modelled and is this sure.
TRIED_POSES, SURE_RIG = 3, 0.9
# The least confidence that is taken, and the least when landmarks vouch for the match.
MIN_CONFIDENCE, MIN_VOUCHED = 0.5, 0.1
# Characters are far surer than this. A mesh that is not, and that is doubtful otherwise too, is of another kind.
OF_THE_KIND = 0.97
# A shipped model is not tried when another's logit of resemblance is higher by this.
HOPELESS = 8.0
CONFIRM = "press Check Joints in the panel, or run 'dilo rig --preview', to correct and confirm its joints"


class Doubt(Enum):
    """Why a rig is refused, and what to do about it. There is one for each field of `Confidence`."""

    KIND = "{mesh} does not fit the '{model}' model", ""
    FACING = "The front of {mesh} cannot be told from its back", "Give its facing, or landmarks"
    JOINTS = (
        "The joints of {mesh} cannot be placed surely, as when a limb is hidden or inside the body",
        f"Use a plainer pose, or {CONFIRM}",
    )
    FUSED = (
        "An arm of {mesh} is fused to its body, and would tear",
        "Use a pose with the arms clear, or cut them free",
    )
    SUNK = "An arm of {mesh} is inside its body", "Use a pose with the arms clear"
    BASE = "{mesh} is joined to a base or to the ground", "Separate that into a loose piece"

    def reason(self, mesh: str, model: str) -> str:
        return self.value[0].format(mesh=mesh, model=model)

    @property
    def advice(self) -> str:
        return self.value[1]


def doubt_about(rig: Rig, vouched: bool = False) -> Doubt | None:
    sure, least = rig.confidence, MIN_VOUCHED if vouched else MIN_CONFIDENCE
    chances = dict(zip(Doubt, astuple(sure), strict=True))
    doubts = [doubt for doubt, chance in chances.items() if chance < least]
    # Doubtful joints make the facing doubtful too, and confirming them settles both.
    doubt = Doubt.JOINTS if doubts[:2] == [Doubt.FACING, Doubt.JOINTS] else next(iter(doubts), None)
    return Doubt.KIND if doubt and sure.kind < OF_THE_KIND else doubt


def likeliest_first(models: list[Model], meshes: list[Mesh], cache: Cache) -> list[Model]:
    """Return models in the order to try them in: a user's own, and then the shipped ones that a mesh resembles most."""
    shipped = [model for model in models if model.name in shipped_models()]
    if len(shipped) > 1:
        surface, *_ = side_by_side(*(partial(cache, prepare, mesh) for mesh in meshes))
        logits = {each: cache(resemblance, each.rigging, surface) if each.rigging else 0 for each in shipped}
        shipped = sorted(
            (each for each in shipped if logits[each] > max(logits.values()) - HOPELESS), key=lambda each: -logits[each]
        )
    # A model that was trained on this very mesh knows it best of all.
    own = (model for model in models if model.name not in shipped_models())
    return sorted(own, key=lambda each: each.template.topology != meshes[-1].topology) + shipped


def rig_of(model: Model, poses: list[Mesh], cache: Cache, reference: Rig | None = None) -> Rig:
    """Return the rig of a mesh in a sure and straight one of its poses. Joints that it is given are in the first."""
    hints, rigs = poses[0].hints, []
    if (
        hints.skin
        and not hints.joints
        and (rig := cache(rig_from_skin, model.rigging, cache(prepare, poses[0]), cache))
    ):
        return rig
    for pose in poses[:1] if hints.joints else poses[:: -(-len(poses) // TRIED_POSES)]:
        rigs.append(cache(bind, model.rigging, cache(prepare, pose), reference))
        if rigs[-1].is_standing and rigs[-1].confidence.overall > SURE_RIG:
            break
    best = max(rigs, key=lambda rig: rig.confidence.overall)
    if not (hints.joints or doubt_about(best)) and (straighter := straighter_pose(best, poses)):
        rig = cache(bind, model.rigging, cache(prepare, straighter), reference)
        best = best if doubt_about(rig) else rig
    return best if best.confidence.kind < MIN_VOUCHED else cache(_refined, model, best)


@torch.no_grad()
def _refined(model: Model, rig: Rig) -> Rig:
    return refined(model, rig, register_rigged(model, rig))


def registration_of(model: Model, poses: list[Mesh], cache: Cache | None = None) -> Registration:
    """Return a model's template on a mesh in one of its poses, or raise a FitError."""
    cache, name = cache or Cache(), poses[0].name
    if model.rigging and poses[0].topology != model.template.topology:
        rig = rig_of(model, poses, cache)
        if not (doubt := doubt_about(rig)):
            return cache(register_rigged, model, rig)
    elif (found := cache(register, model, [cache(prepare, pose) for pose in poses])).cost < 1:
        return found
    else:
        doubt = Doubt.KIND
    raise FitError(f"{doubt.reason(name, model.name)}. {doubt.advice or 'Name another model'}")
