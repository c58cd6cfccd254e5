"""Registration without a model: bend and stretch a stand-in template smoothly onto the target."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import eigsh
from torch import Tensor

from dilo_backend.geometry.axes import QUARTER_TURNS, principal_axes, stance, yaw
from dilo_backend.geometry.graph import edge_lengths, laplacian
from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.model.template import Template
from dilo_backend.registration.fit import DataTerm
from dilo_backend.registration.icp import Correspondences, correspondences, oriented_samples, oriented_vertices
from dilo_backend.registration.landmarks import Guide, guide_from
from dilo_backend.registration.nonrigid import nonrigid_icp
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.stand_in import placement, upright
from dilo_backend.registration.starts import agrees_with, varied_best


@dataclass(frozen=True)
class Round:
    """How many starts go on, the stiffness of each of their steps, and how closely they are fitted."""

    starts: int
    stiffness: tuple[float, ...]
    points: int
    scale: float
    sliding: float


class Found(NamedTuple):
    """The template's `vertices` (V, 3) near a surface, and whether they fit clearly worse end for end."""

    vertices: Tensor
    cost: float
    is_clear: bool


ROUNDS = (
    Round(starts=8, stiffness=tuple(np.geomspace(300, 30, 6)), points=384, scale=0.2, sliding=0.5),
    Round(starts=2, stiffness=tuple(np.geomspace(30, 1, 16)), points=1024, scale=0.1, sliding=0.2),
)
# The template's smoothest ways to bend. This many can move a jaw apart from its head.
MODES = 64
# What stretching the whole along an axis costs, by the variance of the three logarithms.
STRETCH_COST = 0.01
# Meshes from one scene mostly stand and face alike; another way must fit this much better.
SAME_WAY_FAVOUR = 1.3
# Head is told from tail when the other way round costs this much more.
CLEAR_LEAD = 1.12
# Either alone rules a fit out. Strain is the spread of the logarithm of the edges' growth. A dog on a horse
# comes to 0.9 of the two together, and on a ball to just over one.
MAX_MISFIT = 0.03
MAX_STRAIN = 1.0


def warp(source: Registration, surface: Surface) -> tuple[Registration, bool]:
    """Register a stand-in to another surface, and say whether head could be told from tail."""
    template, samples = source.template, oriented_samples(surface)
    guide = guide_from(source, [surface], source.points)
    warped, _, is_clear = _search(source, surface, guide, ROUNDS)
    points, misfit = nonrigid_icp(warped, samples, template, guide)
    # The target keeps its own build: a neck that it carries higher is not a lean of the whole.
    even = torch.full((len(points),), 1 / len(points))
    fit = placement(stance(best_rotation(source.vertices, points, even)))
    growth = edge_lengths(warped.numpy(), template.edges) / edge_lengths(template.vertices, template.edges)
    cost = misfit / MAX_MISFIT + float(np.log(growth + 1e-6).std()) / MAX_STRAIN
    vertices = fit.unplaced(points)[0]
    return Registration(surface, template, fit, vertices, vertices, points, misfit, cost), is_clear


def likeness(source: Registration, surface: Surface) -> float:
    """A quick score of how well `warp` would do; higher is better."""
    return -_search(source, surface, guide_from(source, [surface], source.points), ROUNDS[:1]).cost


def _search(source: Registration, surface: Surface, guide: Guide, rounds: tuple[Round, ...]) -> Found:
    """The best of many orientations."""
    template, samples = source.template, oriented_samples(surface)
    modes, energies = _modes(template)
    up = upright(surface)
    rotations = torch.cat(
        [
            source.fit.rotation,
            up @ _level_axes(samples[:, :3] @ up) @ _level_axes(source.vertices)[0].T,
            principal_axes(samples[:, :3]) @ QUARTER_TURNS @ principal_axes(source.vertices).T,
        ]
    )
    if surface.mesh.hints.facing or surface.mesh.hints.up:
        rotations = torch.cat([rotations, QUARTER_TURNS])
        rotations = rotations[agrees_with(surface.mesh.hints, rotations)]
    agreement = (rotations * source.fit.rotation).sum(1) > 0.8
    favour = SAME_WAY_FAVOUR ** (agreement[:, 2].float() + agreement.all(1))
    boxed, stretch = _boxed(source.vertices, samples[:, :3], rotations)
    vertices, bending = boxed, torch.zeros(len(boxed))

    def paired(count: int) -> Correspondences:
        return correspondences(oriented_vertices(vertices, template, count), samples)

    def costs(judge: Round) -> Tensor:
        misfit = paired(judge.points).misfit(judge.scale) + guide.miss(vertices)
        return (misfit + bending + STRETCH_COST * stretch) / favour

    judge, lengthwise = rounds[0], rotations @ principal_axes(source.vertices)[:, 2]
    for stage in rounds:
        scores = costs(judge)
        kept = varied_best(scores, rotations, stage.starts) if stage is judge else _either_way(scores, lengthwise)
        vertices, boxed, rotations, lengthwise, stretch, favour = (
            x[kept] for x in (vertices, boxed, rotations, lengthwise, stretch, favour)
        )
        for stiffness in stage.stiffness:
            term = guide.added_to(paired(stage.points).data_term(stage.scale, stage.sliding))
            amounts = _bend(boxed, term, modes, stiffness * energies)
            vertices, bending, judge = boxed + modes @ amounts, stiffness * amounts.square().sum(2) @ energies, stage
    scores = costs(judge)
    best, *rival = _either_way(scores, lengthwise)
    # Facing alike breaks a tie, but does not outweigh a better fit.
    clear = all(scores[each] > scores[best] * max(CLEAR_LEAD, float(favour[best] / favour[each])) for each in rival)
    return Found(vertices[best], float(scores[best]), clear)


def _either_way(costs: Tensor, lengthwise: Tensor) -> Tensor:
    """The best start, and the best of any whose longest axis (B, 3) points the other way."""
    order = costs.argsort()
    return torch.cat([order[:1], order[lengthwise[order] @ lengthwise[order[0]] < 0][:1]])


def _modes(template: Template) -> tuple[Tensor, Tensor]:
    """Smooth functions (V, M) on the template, with a mean square of one, and how uneven each is (M,)."""
    count = len(template.vertices)
    links = laplacian(template.edges, np.ones(len(template.edges)), count)
    energies, modes = eigsh(links, MODES, sigma=-1e-3, v0=np.cos(np.arange(count)))
    return torch.from_numpy(modes * count**0.5).float(), torch.from_numpy(energies).float().clamp_min(1e-9) / 10


def _bend(start: Tensor, term: DataTerm, modes: Tensor, resistance: Tensor) -> Tensor:
    """How much (B, M, 3) of each mode, added to `start` (B, V, 3), best balances the term."""
    count = term.force.shape[1]
    modes = modes[:count]
    force = modes.T @ (term.force - (term.stiffness @ start[:, :count, :, None])[..., 0])
    hessian = torch.einsum("vm,bvijn->bminj", modes, term.stiffness[..., None] * modes[:, None, None])
    hessian = hessian.flatten(3).flatten(1, 2) + resistance.repeat_interleave(3).diag()
    # One by one: once the number of threads has been set, PyTorch's batched LU fails on the CPU beyond 150 rows.
    return torch.stack(list(map(torch.linalg.solve, hessian, force.flatten(1)))).view_as(force)


def _boxed(vertices: Tensor, points: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor]:
    """The vertices (B, V, 3) turned, and stretched to the points' bounding box, and how unevenly (B,)."""
    (low, high), (own_low, own_high) = (points @ rotations).aminmax(dim=1), vertices.aminmax(dim=0)
    scale = (high - low + 0.02) / (own_high - own_low + 0.02)
    centred = (vertices - (own_low + own_high) / 2) * scale[:, None]
    return (centred + (low + high)[:, None] / 2) @ rotations.mT, scale.log().var(1)


def _level_axes(points: Tensor) -> Tensor:
    """The four turns (4, 3, 3) about Z that lay X and Y along the points' main directions on the floor."""
    (xx, xy), (_, yy) = points[:, :2].T.cov()
    angles = torch.atan2(2 * xy, xx - yy) / 2 + torch.arange(4) * np.pi / 2
    return yaw(angles)
