"""Step 2: find the codes and the placement that lay a model's template on a mesh."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.model.dilo import Model
from dilo_backend.model.prior import Caution
from dilo_backend.transfer.fit import Fits, fit_ordered, improve, surprise
from dilo_backend.transfer.landmarks import Guide, guide_from
from dilo_backend.transfer.match import SAMPLES_PER_VERTEX, match, oriented_samples, oriented_vertices
from dilo_backend.transfer.prepare import Surface
from dilo_backend.transfer.registration import Registration
from dilo_backend.transfer.snap import snap
from dilo_backend.transfer.starts import favour, starts, varied_best


@dataclass(frozen=True)
class Round:
    """One round of the search: how many starts go on, and how closely they are fitted."""

    starts: int
    steps: int
    points: int
    reach: float
    grip: float
    caution: Caution


# Many starts are fitted coarsely and stiffly, the best few finely.
ROUNDS = (
    Round(starts=10, steps=4, points=256, reach=0.08, grip=0.3, caution=Caution(4e-6, 4e-6)),
    Round(starts=4, steps=6, points=512, reach=0.05, grip=0.1, caution=Caution(1e-6, 1e-6)),
    Round(starts=1, steps=10, points=1536, reach=0.03, grip=0.05, caution=Caution(6e-8, 1e-6)),
)
# Either of these alone rules a fit out. People reach half the first and a fortieth of the second; a model
# can wrap a ball or a rod about as closely as a toy in a robe, but only with a freak of a shape.
MAX_MISFIT = 0.03
MAX_SHAPE_SURPRISE = 300.0


def register(model: Model, surfaces: list[Surface], reference: Registration | None = None) -> Registration:
    """Register one mesh in whichever of its poses fits best, led by the landmarks that it shares with `reference`."""
    template = model.template
    if surfaces[0].mesh.topology == template.topology:
        poses = model.tensor(np.stack([s.normalised(s.mesh.vertices[template.indices]) for s in surfaces]))
        best = int(surprise(model, fit_ordered(model, poses, steps=2), ROUNDS[0].caution).argmin())
        fit, points = fit_ordered(model, poses[best : best + 1]), poses[best]
        misfit = float((fit.vertices(model)[0] - points).norm(dim=1).mean())
    else:
        guide = guide_from(reference, surfaces, model.tensor(template.vertices))
        fewest = min(len(surface.points) for surface in surfaces)
        samples = torch.stack([oriented_samples(surface)[:fewest] for surface in surfaces]).to(model.device)
        fit, best = _search(model, samples, guide)
        points, misfit = snap(fit.vertices(model)[0], samples[best], template, guide[best : best + 1])
    usual = model.example_deformations.median(0, keepdim=True).values
    vertices, standing = model.generator(torch.cat([fit.deformation, usual]), fit.shape)
    doubt = misfit / MAX_MISFIT + float(surprise(model, fit, Caution(0, 1))) / MAX_SHAPE_SURPRISE
    return Registration(surfaces[best], template, fit, vertices, standing, points, misfit, doubt)


def _search(model: Model, samples: Tensor, guide: Guide) -> tuple[Fits, int]:
    """The best fit to any of a mesh's poses (K, S, 6), and which pose that is."""
    proposals = [starts(model, cloud) for cloud in samples[..., :3]]
    fits = Fits.joined(proposals)
    poses = torch.arange(len(samples)).repeat_interleave(len(proposals[0].scale))

    def paired(batch: Tensor | slice, count: int) -> tuple[Tensor, Tensor]:
        vertices = oriented_vertices(fits[batch].vertices(model), model.template)[:, :count]
        return vertices, samples[:, : SAMPLES_PER_VERTEX * count][poses[batch]]

    def cost(batch: Tensor, judge: Round) -> Tensor:
        vertices, near = paired(batch, judge.points)
        misfit = match(vertices, near).misfit(judge.reach) + guide[poses[batch]].miss(vertices[..., :3])
        return (misfit + surprise(model, fits[batch], judge.caution)) / favour(fits.rotation[batch])

    judge = ROUNDS[0]
    for stage in ROUNDS:
        costs = torch.cat([cost(batch, judge) for batch in torch.arange(len(poses)).split(32)])
        kept = varied_best(costs, fits.rotation, poses, stage.starts)
        fits, poses, judge = fits[kept], poses[kept], stage
        for _ in range(stage.steps):
            pull = match(*paired(slice(None), stage.points)).pull(stage.reach, stage.grip)
            fits = improve(model, fits, guide[poses].added_to(pull), stage.caution)
    return fits, int(poses[0])
