"""Find the codes and the placement that lay a model's template on a mesh."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dilo_backend.model.dilo import Model
from dilo_backend.model.prior import PriorWeights
from dilo_backend.registration.fit import Fits, fit_ordered, improve, prior_cost, propose
from dilo_backend.registration.icp import Schedule, correspondences, oriented_samples, oriented_vertices
from dilo_backend.registration.landmarks import Guide, guide_from
from dilo_backend.registration.nonrigid import nonrigid_icp
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.registration.starts import agrees_with, favour, varied_best, ways_to_stand
from dilo_backend.threads import using_threads

# The best of the encoders' proposals are fitted coarsely and stiffly, and the best of those finely.
GLANCE = Schedule(steps=0, points=128, scale=0.08, sliding=0.3, prior=PriorWeights(2e-6, 2e-6))
COARSE = Schedule(steps=7, points=384, scale=0.06, sliding=0.2, prior=PriorWeights(2e-6, 2e-6))
FINE = Schedule(steps=8, points=1536, scale=0.03, sliding=0.05, prior=PriorWeights(2e-7, 1e-6))
FROM_RIG = replace(COARSE, steps=4, points=512), replace(FINE, steps=3, points=1024)
STARTS = 8
# A mesh like the model's is off by half of this. A model can wrap a rod too, but only with codes that are this unusual.
MAX_MISFIT = 0.028
UNUSUAL_CODES = PriorWeights(pose=1 / 2000, shape=1 / 280)


@torch.no_grad()
@using_threads(1)
def register(model: Model, surfaces: list[Surface], reference: Registration | None = None) -> Registration:
    """Register a mesh in whichever of its poses fits best, led by any landmarks that it shares with `reference`.

    Its steps magnify rounding, so it takes one thread whoever calls: a cached fit is then what a new one would be.
    """
    if surfaces[0].mesh.topology == model.template.topology:
        return _register_ordered(model, surfaces)
    guide = guide_from(reference, surfaces, model.tensor(model.template.vertices))
    clouds = [oriented_samples(surface).to(model.device) for surface in surfaces]
    proposals = [
        _proposals(model, cloud, surface, guide[pose : pose + 1])
        for pose, (cloud, surface) in enumerate(zip(clouds, surfaces, strict=True))
    ]
    pose = int(np.argmin([float(cost) for _, cost in proposals]))
    fits, cloud, guide = proposals[pose][0], clouds[pose], guide[pose : pose + 1]
    fits = _icp(model, fits, cloud, guide, COARSE)
    fit = _icp(model, fits[_costs(model, fits, cloud, guide, COARSE).argmin()[None]], cloud, guide, FINE)
    points, misfit = nonrigid_icp(fit.vertices(model)[0], cloud, model.template, guide)
    cost = misfit / MAX_MISFIT + float(prior_cost(model, fit, UNUSUAL_CODES))
    return _registration(model, fit, surfaces[pose], points, misfit, cost)


@torch.no_grad()
@using_threads(1)
def register_rigged(model: Model, rig: Rig) -> Registration:
    """Register a mesh that has a rig, starting from the model's mannequin in the rig's build and pose."""
    assert model.rigging
    surface = rig.surface
    if surface.mesh.topology == model.template.topology:
        return _register_ordered(model, [surface])
    skeleton, mannequin = rig.skeleton, model.rigging.mannequin
    start = model.tensor(mannequin.rebuilt(skeleton, rig.build).posed(skeleton, rig.rotations[None]))
    fit, guide = fit_ordered(model, start, steps=2), guide_from(None, [surface], start[0])
    on_body = surface.at_samples @ rig.weights[:, -1] < 0.5
    cloud = oriented_samples(surface)[torch.from_numpy(on_body)].to(model.device)
    for schedule in FROM_RIG:
        fit = _icp(model, fit, cloud, guide, schedule)
    # The codes know too little of fingers, which stay where the network's close-up found them.
    fingers = model.tensor(mannequin.weights[:, skeleton.is_detail].sum(1, keepdim=True).numpy())
    points, misfit = nonrigid_icp(fit.vertices(model)[0].lerp(start[0], fingers), cloud, model.template, guide)
    return _registration(model, fit, surface, points, misfit, cost=0)


def _register_ordered(model: Model, surfaces: list[Surface]) -> Registration:
    """Known vertices cannot be mismatched, however new the mesh is to a model of a few characters."""
    poses = model.tensor(np.stack([each.normalised(each.mesh.vertices[model.template.indices]) for each in surfaces]))
    best = int(prior_cost(model, fit_ordered(model, poses, steps=2), COARSE.prior).argmin())
    fit = fit_ordered(model, poses[best : best + 1])
    misfit = float((fit.vertices(model)[0] - poses[best]).norm(dim=1).mean())
    return _registration(model, fit, surfaces[best], poses[best], misfit, misfit / MAX_MISFIT)


def _proposals(model: Model, cloud: Tensor, surface: Surface, guide: Guide) -> tuple[Fits, Tensor]:
    """The encoders' best proposals for oriented samples (S, 6) that are stood upright in many ways, and their cost."""
    rotations = ways_to_stand(cloud[:, :3])
    rotations = rotations[agrees_with(surface.mesh.hints, rotations)]
    fits = propose(model, cloud[: model.size.encoder_points, :3].expand(len(rotations), -1, -1), rotations)
    costs = torch.cat(
        [_costs(model, fits[batch], cloud, guide, GLANCE) for batch in torch.arange(len(rotations)).split(32)]
    )
    return fits[varied_best(costs, fits.rotation, STARTS)], costs.min()


def _costs(model: Model, fits: Fits, cloud: Tensor, guide: Guide, schedule: Schedule) -> Tensor:
    vertices = oriented_vertices(fits.vertices(model), model.template, schedule.points)
    misfit = correspondences(vertices, cloud).misfit(schedule.scale) + guide.miss(vertices[..., :3])
    return (misfit + prior_cost(model, fits, schedule.prior)) / favour(fits.rotation)


def _icp(model: Model, fits: Fits, cloud: Tensor, guide: Guide, schedule: Schedule) -> Fits:
    for _ in range(schedule.steps):
        vertices = oriented_vertices(fits.vertices(model), model.template, schedule.points)
        pairs = correspondences(vertices, cloud)
        fits = improve(model, fits, guide.added_to(pairs.data_term(schedule.scale, schedule.sliding)), schedule.prior)
    return fits


def _registration(
    model: Model, fit: Fits, surface: Surface, points: Tensor, misfit: float, cost: float
) -> Registration:
    usual = model.example_deformations.median(0, keepdim=True).values
    vertices, standing = model.generator(torch.cat([fit.deformation, usual]), fit.shape)
    return Registration(surface, model.template, fit, vertices, standing, points, misfit, cost)
