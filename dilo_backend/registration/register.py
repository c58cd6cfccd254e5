"""Step 2: find the codes and the placement that lay a model's template on a mesh."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dilo_backend.model.dilo import Model
from dilo_backend.model.prior import Caution, is_usual
from dilo_backend.registration.consensus import shaped_by_all
from dilo_backend.registration.fit import Fits, fit_ordered, improve, propose, surprise
from dilo_backend.registration.landmarks import Guide, guide_from
from dilo_backend.registration.match import SAMPLES_PER_VERTEX, match, oriented_samples, oriented_vertices
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.snap import snap
from dilo_backend.registration.starts import about_face, encoded_starts, favour, standing_starts, varied_best
from dilo_backend.registration.stored import stored
from dilo_backend.threads import using_threads


@dataclass(frozen=True)
class Round:
    """One round of the search: how closely its starts are fitted and judged."""

    steps: int
    points: int
    reach: float
    grip: float
    caution: Caution


# Hundreds of starts get a glance, a dozen are fitted coarsely and stiffly, and one finely.
GLANCE = Round(steps=0, points=128, reach=0.08, grip=0.3, caution=Caution(2e-6, 2e-6))
COARSE = Round(steps=4, points=256, reach=0.08, grip=0.3, caution=Caution(4e-6, 4e-6))
CLOSER = Round(steps=6, points=512, reach=0.05, grip=0.1, caution=Caution(1e-6, 1e-6))
FINE = Round(steps=10, points=1536, reach=0.03, grip=0.05, caution=Caution(1e-7, 7e-7))
ENCODED_STARTS, STANDING_STARTS, FINALISTS, SECOND_LOOKS = 9, 4, 3, 8
# A perfect fit still leaves the first gap, and FINE's caution suits the second, an artist's bare figure.
# What a model cannot shape acts as noise, so beyond that the caution grows with its variance.
SAMPLING_GAP, CLEAN_GAP = 0.012, 0.016
# A person is off by half of this misfit. A model can wrap a rod as closely as a toy in a robe, but only with
# freakish codes, so their surprise counts towards the doubt too.
MAX_MISFIT = 0.028
DOUBTFUL_CODES = Caution(pose=1 / 2000, shape=1 / 280)
# A wrong fit hardly ever ends in a plain standing pose, so one that does may be this much looser.
STANDING_LENIENCE = 1.32


@torch.no_grad()
@using_threads(1)
def register(
    model: Model, surfaces: list[Surface], reference: Registration | None = None, effort: int = 1
) -> Registration:
    """Register one mesh in whichever of its poses fits best.

    It is led by any landmarks that it shares with `reference`, and `effort` multiplies the starts.
    Its steps magnify rounding, so it takes one thread whoever calls: a remembered fit is then what a new one would be.
    """
    template = model.template
    if ordered := surfaces[0].mesh.topology == template.topology:
        poses = model.tensor(np.stack([s.normalised(s.mesh.vertices[template.indices]) for s in surfaces]))
        best = int(surprise(model, fit_ordered(model, poses, steps=2), COARSE.caution).argmin())
        fit, points = fit_ordered(model, poses[best : best + 1]), poses[best]
        misfit = float((fit.vertices(model)[0] - points).norm(dim=1).mean())
    else:
        guide = guide_from(reference, surfaces, model.tensor(template.vertices))
        fewest = min(len(surface.points) for surface in surfaces)
        samples = torch.stack([oriented_samples(surface)[:fewest] for surface in surfaces]).to(model.device)
        inputs = samples, guide.distances, guide.goals, torch.tensor([effort])
        fit, best = stored(lambda: _search(model, samples, guide, effort), model, *inputs)
        points, misfit = snap(fit.vertices(model)[0], samples[best], template, guide[best : best + 1])
        if len(surfaces) > 1:
            fit = shaped_by_all(model, fit, points, surfaces[best], surfaces, FINE.caution)
    usual = model.example_deformations.median(0, keepdim=True).values
    vertices, standing = model.generator(torch.cat([fit.deformation, usual]), fit.shape)
    # Known vertices cannot be mismatched, however new the mesh is to a model of a few characters.
    doubt = misfit / MAX_MISFIT + (0 if ordered else float(surprise(model, fit, DOUBTFUL_CODES)))
    if is_usual(model, fit.deformation):
        doubt /= STANDING_LENIENCE
    return Registration(surfaces[best], template, fit, vertices, standing, points, misfit, doubt)


def _search(model: Model, samples: Tensor, guide: Guide, effort: int) -> tuple[Fits, int]:
    """The best fit to any of a mesh's poses (K, S, 6), and which pose that is."""

    def paired(fits: Fits, poses: Tensor, count: int) -> tuple[Tensor, Tensor]:
        vertices = oriented_vertices(fits.vertices(model), model.template, count)
        return vertices, samples[:, : SAMPLES_PER_VERTEX * count][poses]

    def cost(fits: Fits, poses: Tensor, judge: Round) -> Tensor:
        vertices, near = paired(fits, poses, judge.points)
        misfit = match(vertices, near).misfit(judge.reach) + guide[poses].miss(vertices[..., :3])
        return (misfit + surprise(model, fits, judge.caution)) / favour(fits.rotation)

    def best(fits: Fits, poses: Tensor, judge: Round, count: int) -> tuple[Fits, Tensor]:
        costs = torch.cat([cost(fits[batch], poses[batch], judge) for batch in torch.arange(len(poses)).split(32)])
        kept = varied_best(costs, fits.rotation, poses, count)
        return fits[kept], poses[kept]

    def refined(groups: list[tuple[Fits, Tensor]], stage: Round) -> tuple[Fits, Tensor]:
        fits, poses = Fits.joined([fits for fits, _ in groups]), torch.cat([poses for _, poses in groups])
        for _ in range(stage.steps):
            pull = match(*paired(fits, poses, stage.points)).pull(stage.reach, stage.grip)
            fits = improve(model, fits, guide[poses].added_to(pull), stage.caution)
        return fits, poses

    proposals = [encoded_starts(model, cloud) for cloud in samples[..., :3]]
    each_pose = torch.arange(len(samples)).repeat_interleave(len(proposals[0].scale))
    encoded = best(Fits.joined(proposals), each_pose, GLANCE, effort * ENCODED_STARTS)
    # These fit worse at first, so they compete among themselves, on the pose that the encoders liked most.
    plainest = encoded[1][0]
    plain = standing_starts(model, samples[plainest, :, :3])
    standing = best(plain, plainest.expand(len(plain.scale)), GLANCE, effort * STANDING_STARTS)

    fits, poses = best(*refined([encoded, standing], COARSE), COARSE, effort * FINALISTS)
    # Once the leader has shown which way is up, the encoders read a hidden arm far better.
    clouds = samples[poses[0], : SECOND_LOOKS * model.size.encoder_points, :3].unflatten(0, (SECOND_LOOKS, -1))
    again = propose(model, clouds, fits.rotation[:1].expand(SECOND_LOOKS, 3, 3))
    second_look = best(again, poses[0].expand(SECOND_LOOKS), COARSE, 1)
    winner = best(*refined([(fits, poses), (about_face(fits[:1]), poses[:1]), second_look], CLOSER), CLOSER, 1)
    gap = float(match(*paired(*winner, FINE.points)).mean_gap[0])
    noise = max((gap**2 - SAMPLING_GAP**2) / (CLEAN_GAP**2 - SAMPLING_GAP**2), 1)
    fits, poses = refined([winner], replace(FINE, caution=FINE.caution.times(noise)))
    return fits, int(poses[0])
