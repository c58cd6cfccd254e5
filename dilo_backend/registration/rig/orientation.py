"""Which way a character stands and faces."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dilo_backend.data.hints import Hints
from dilo_backend.geometry.axes import QUARTER_TURNS, UP_AXES, yaw
from dilo_backend.geometry.rotations import rotation_angle
from dilo_backend.geometry.sampling import Samples
from dilo_backend.model.rigged.binding_network import ROUGH, WHOLE
from dilo_backend.model.rigged.rigging import Rigging
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.looks import ABOUT_TURN, MIRROR, Looks, look_at
from dilo_backend.registration.starts import CONVENTIONS, agrees_with

# The network says which way to turn from any side, but best from near the front: four headings with Z up, and with Y.
STARTS = (UP_AXES[:2, None] @ yaw(torch.arange(4) * torch.pi / 2)).flatten(0, 1)
# Radians within which two ways of standing are one.
ALIKE = 0.6
FINALISTS = 3
# When the best leads by less than this, it and its rival each get so many more looks.
CLEAR_MARGIN, DUEL_LOOKS = 5.0, 6
# Added to a score, whose unit is the logarithm of a chance. It decides only for a figure with no front of its own.
CONVENTION_BONUS = 1.2
# What a doubling of the expected error costs a score.
ERROR_COST = 2.0
# From most sides, a bird resembles a person or a quadruped less than this, though from its best it may pass for one.
UNLIKE = -2.0


@dataclass(frozen=True)
class Orientation:
    """The `axes` (3, 3) of a trunk's left, back and up, the look along them, and by how much it beat the next best."""

    axes: Tensor
    looks: Looks
    margin: float


def orientation(
    rigging: Rigging, samples: Samples, hints: Hints, cost: Callable[[Looks], Tensor] | None = None
) -> Orientation:
    """Return the way of standing, among those that the hints allow, from which the network is surest.

    `cost` (B,) is how badly looks agree with anything else that is known, such as landmarks.
    """
    starts = QUARTER_TURNS[agrees_with(hints, QUARTER_TURNS)] if hints.facing or hints.up else STARTS
    first = look_at(rigging, ROUGH, samples, starts)
    candidates = _distinct(first.trunks(rigging), _scores(rigging, first, front=False), FINALISTS)
    # A back is the likeliest thing to be taken for a front.
    candidates = torch.cat([candidates, candidates[:1] * ABOUT_TURN, starts[:1]])
    candidates = candidates[agrees_with(hints, candidates)]
    candidates = _distinct(candidates, -torch.arange(len(candidates)), FINALISTS + 1)
    looks = look_at(rigging, WHOLE, samples, candidates, seed=1)
    found = looks.trunks(rigging)
    # Told which way to face, the network may not turn the character round after all.
    axes = torch.where(rotation_angle(found.mT @ candidates)[:, None, None] < 2 * ALIKE, found, candidates)
    usual = rotation_angle(axes[:, None].mT @ CONVENTIONS).amin(1) < ALIKE
    known = CONVENTION_BONUS * usual - (cost(looks) if cost else 0)
    scores = _scores(rigging, looks, front=True) + known
    best = int(scores.argmax())
    rivals = (rotation_angle(axes.mT @ axes[best]) > 2 * ALIKE).nonzero()[:, 0]
    if not len(rivals):
        return Orientation(axes[best], looks[best], torch.inf)
    both = torch.tensor([best, int(rivals[scores[rivals].argmax()])])
    scores = scores[both]
    if scores[0] - scores[1] < CLEAR_MARGIN:
        views = torch.stack([axes[both], axes[both] * MIRROR]).repeat(DUEL_LOOKS // 2, 1, 1, 1).flatten(0, 1)
        again = _scores(rigging, look_at(rigging, WHOLE, samples, views, seed=5), front=True)
        scores = again.view(-1, 2).mean(0) + known[both]
    best = int(both[scores.argmax()])
    return Orientation(axes[best], looks[best], float(scores.diff().abs()))


@torch.no_grad()
def resemblance(rigging: Rigging, surface: Surface) -> float:
    """Return the logit, at a glance, that a surface is a character of a rigging's kind."""
    return float(look_at(rigging, ROUGH, surface.samples, STARTS).flags[:, 0].mean())


def _scores(rigging: Rigging, looks: Looks, front: bool) -> Tensor:
    errors = looks.errors[:, ~rigging.skeleton.is_detail].mean(1).log2().mean(1)
    return logsigmoid(looks.flags[:, 0]) + front * logsigmoid(looks.flags[:, 1]) - ERROR_COST * errors


def _distinct(axes: Tensor, scores: Tensor, count: int) -> Tensor:
    """The best axes (N, 3, 3) that are not alike."""
    kept: list[Tensor] = []
    for each in axes[scores.argsort(descending=True)]:
        if all(rotation_angle(each.T @ other) > ALIKE for other in kept):
            kept.append(each)
    return torch.stack(kept[:count])
