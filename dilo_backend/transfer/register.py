"""Step 2: find the codes and the placement that lay the model's template on a mesh."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.errors import FitError
from dilo_backend.model.dilo import Model
from dilo_backend.model.prior import Caution
from dilo_backend.transfer.fit import Fits, fit_ordered, improve, surprise
from dilo_backend.transfer.match import Matches, match, oriented_samples, oriented_vertices, snap
from dilo_backend.transfer.prepare import Surface
from dilo_backend.transfer.starts import favour, starts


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
SAMPLES_PER_VERTEX = 3
# Starts within 40 degrees of each other tend to end alike, so a few other orientations go on instead.
ALIKE_TRACE = 2.53
REPEAT_PENALTY = 1.3
MAX_MISFIT = 0.05


@dataclass(frozen=True, eq=False)
class Registration:
    """A model fitted to a surface. `points` (V, 3) are the template's vertices, moved right onto it."""

    surface: Surface
    fit: Fits
    points: Tensor
    ordered: bool
    misfit: float


def register(model: Model, surfaces: list[Surface]) -> Registration:
    """Register one mesh, in whichever of the given poses the model fits best."""
    template = model.template
    samples = [oriented_samples(surface).to(model.device) for surface in surfaces]
    if surfaces[0].mesh.topology == template.topology:
        points = model.tensor(np.stack([s.normalised(s.mesh.vertices[template.indices]) for s in surfaces]))
        best = int(surprise(model, fit_ordered(model, points, steps=2), ROUNDS[0].caution).argmin())
        fit = fit_ordered(model, points[best : best + 1])
        misfit = float((fit.vertices(model)[0] - points[best]).norm(dim=1).mean())
        return Registration(surfaces[best], fit, points[best], True, misfit)

    fewest = min(map(len, samples))
    fit, best = _search(model, torch.stack([each[:fewest] for each in samples]))
    vertices = fit.vertices(model)[0]
    outer = samples[best][: SAMPLES_PER_VERTEX * len(vertices)]
    matches = match(oriented_vertices(vertices, template)[None], outer[None])
    misfit = float(matches.gap[0] @ matches.share)
    if not misfit < MAX_MISFIT:
        raise FitError(
            f"{surfaces[best].mesh.name} does not fit the '{model.name}' model (off by {misfit:.1%}). Use a "
            "single whole character without props, or train a model on meshes like it with 'dilo train'"
        )
    return Registration(surfaces[best], fit, snap(vertices, outer, template, ROUNDS[-2].reach), False, misfit)


def _search(model: Model, samples: Tensor) -> tuple[Fits, int]:
    """The best fit to any of a mesh's poses (K, S, 6), and which pose that is."""
    proposals = [starts(model, cloud) for cloud in samples[..., :3]]
    fits = Fits.joined(proposals)
    poses = torch.arange(len(samples)).repeat_interleave(len(proposals[0].scale))

    def matched(fits: Fits, poses: Tensor, count: int) -> Matches:
        vertices = oriented_vertices(fits.vertices(model), model.template)[:, :count]
        return match(vertices, samples[:, : SAMPLES_PER_VERTEX * count][poses])

    def cost(batch: Tensor, judge: Round) -> Tensor:
        misfit = matched(fits[batch], poses[batch], judge.points).misfit(judge.reach)
        return (misfit + surprise(model, fits[batch], judge.caution)) / favour(fits.rotation[batch])

    judge = ROUNDS[0]
    for stage in ROUNDS:
        costs = torch.cat([cost(batch, judge) for batch in torch.arange(len(poses)).split(32)])
        kept = _varied_best(costs, fits.rotation, poses, stage.starts)
        fits, poses, judge = fits[kept], poses[kept], stage
        for _ in range(stage.steps):
            pull = matched(fits, poses, stage.points).pull(stage.reach, stage.grip)
            fits = improve(model, fits, pull, stage.caution)
    return fits, int(poses[0])


def _varied_best(costs: Tensor, rotations: Tensor, poses: Tensor, count: int) -> Tensor:
    """The cheapest fits, where each one taken makes those that stand the same way dearer."""
    costs, kept = costs.cpu(), []
    for _ in range(min(count, len(costs))):
        kept.append(best := int(costs.argmin()))
        alike = ((rotations * rotations[best]).sum((1, 2)).cpu() > ALIKE_TRACE) & (poses == poses[best])
        costs = costs * REPEAT_PENALTY**alike
        costs[best] = torch.inf
    return torch.tensor(kept)
