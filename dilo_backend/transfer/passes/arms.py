"""Keep arms out of the body and the floor, and hands on what the source's touch.

Distances are shares of each character's height.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.transfer.passes.arm_chains import ELBOW, ArmChains, arm_bones
from dilo_backend.transfer.passes.arm_skin import BLEND, HAND, ArmSkin, Nearness, softmin
from dilo_backend.transfer.passes.arm_step import Step
from dilo_backend.transfer.passes.stage import UP, Actor, Poses, Seen, smoothstep

# The room that an arm is given. It covers the skin between the points.
CLEARANCE = 0.006
# A source's forearm or hand that is no deeper in its body than this only touches it. Any more is taken as meant.
GRAZE = torch.tensor([0, 0.03, 0.03])[:, None]
# At this depth, the side of the body that the source's arm is on counts as much as the nearest way out.
DEEP = 0.1
# A source's hand touches the body or the floor within the first of these, and its other hand within the second.
TOUCH, CLASP = 0.008, 0.015
# A hand is brought over a gap as wide as the first of these, and not over one as wide as the second.
REACH = (0.12, 0.25)
# The most that a contact asks for in one step, so that one out of reach does not drag an arm into the body.
PULL = 0.04
# What each condition counts for, beside moving the arm as far. Flesh gives way at an armpit. Firmer ones overshoot.
BODY, FLOOR, CONTACT, ELBOW_LIMIT = torch.tensor([0.1, 1, 1])[:, None], 10.0, 2.0, 3.0
# In arm lengths: the move that costs as much as a radian at a joint, and as a radian of the hand in the world.
TURN_COST, HAND_TURN_COST = 0.25, 0.15
# Radians. An elbow is not straightened or bent past these.
BENDS = (0.1, 2.5)
# The last steps heed the floor alone, since an arm that stayed in it would lift the whole body off its feet.
STEPS, FLOOR_STEPS = 7, 2


@dataclass(frozen=True)
class Goals:
    """What T frames of the source ask of the target's A arms.

    Their points keep some `room` (T, A, 3, N) from the body, which they leave towards `ways_out` (T, A, 3, 1, 3), and
    stay above the `floor` (T, 1, 1, 1). A hand is within `gaps` (T, A) of the bones that are `touched` (T, B, A), and
    within `heights` (T, A) of the floor. Paired hands are at `offsets` (T, P, 3), give or take `play` (T, P, 1).
    """

    room: Tensor
    ways_out: Tensor
    floor: Tensor
    touched: Tensor
    gaps: Tensor
    heights: Tensor
    offsets: Tensor
    play: Tensor


class Arms:
    """Turns shoulders, elbows and wrists by the least that meets the goals, in damped Gauss-Newton steps.

    Every condition fades in and the number of steps is fixed, so the result is a continuous function of one frame.
    """

    def __init__(self, source: Actor, target: Actor) -> None:
        skeleton, self.bones = target.skeleton, arm_bones(target.skeleton)
        self.source, self.target = ArmSkin(source, self.bones), ArmSkin(target, self.bones)
        body, uppers = self.target.body, self.bones[:, 0]
        self.like_bones = torch.eye(len(body.bones))[:, body.fields[self.source.body.bones]]
        self.pairs = np.argwhere(np.triu(skeleton.twins[uppers, None] == uppers, 1)).T
        # What is sunk into the body even when the arms are held out may stay as deep.
        held_out = target.posed(torch.eye(3).expand(1, len(skeleton), 3, 3), torch.zeros(1, 3))
        self.modelled = self.target.nearness(held_out, self.target.points(held_out, self.target.skin)).distances

    def __call__(self, source: Seen, target: Poses) -> Poses:
        own = self.target
        skin, outline = own.points(target, own.skin), own.points(target, own.outline)
        chains, near = ArmChains(own.actor, target, self.bones, own.height), own.nearness(target, skin)
        goals, costs = self._goals(source, skin, outline, near), self._costs(chains, skin)
        for number in range(STEPS + FLOOR_STEPS):
            step, points = Step(costs), chains.moved(skin)
            if number < STEPS:
                self._meet_body(step, chains, goals, points, own.nearness(target, points) if number else near)
                self._join_hands(step, chains, goals, points)
            self._meet_floor(step, chains, goals, chains.moved(outline))
            self._limit_elbows(step, chains)
            chains.turn_to(chains.angles + step.solved())
        return chains.posed()

    def _goals(self, source: Seen, skin: Tensor, outline: Tensor, near: Nearness) -> Goals:
        their_skin, their_outline = (
            self.source.points(source, each) for each in (self.source.skin, self.source.outline)
        )
        theirs, floor = self.source.nearness(source, their_skin), source.outline[..., 2].amin(1)[:, None, None, None]
        room = (theirs.distances.amin(3, keepdim=True) + GRAZE).clamp_max(CLEARANCE).minimum(self.modelled)
        ways_out = normalize(theirs.normals.mean(3, keepdim=True), dim=4, eps=0.5)
        their_touched = softmin(theirs.by_bone.amin(3), 1)
        touched = self.like_bones @ their_touched
        gaps = _widest(_gaps(near, touched), _gaps(theirs, their_touched).clamp_min(CLEARANCE))
        levels, their_levels = ((each[..., 2] - floor)[:, :, HAND].amin(2) for each in (outline, their_outline))
        heights = _widest(levels / self.target.height, (their_levels / self.source.height).clamp_min(CLEARANCE))
        clasps = self._clasps(their_skin[:, :, HAND] / self.source.height, skin[:, :, HAND] / self.target.height)
        return Goals(room, ways_out, floor, touched, gaps, heights, *clasps)

    def _clasps(self, theirs: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """The source's offsets between its hands (T, A, N, 3), longer as the target's are thicker, and their play."""
        left, right = self.pairs
        offsets = (theirs[:, left] - theirs[:, right]).mean(2)
        along = normalize(offsets, dim=2, eps=BLEND)[..., None]
        their_depth, depth = (
            (each[:, right] @ along).amax(2) - (each[:, left] @ along).amin(2)
            for each in (hands - hands.mean(2, keepdim=True) for hands in (theirs, own))
        )
        gaps = offsets.norm(dim=2, keepdim=True) - their_depth
        return offsets + along[..., 0] * (depth - their_depth), _play(gaps - CLASP)

    def _costs(self, chains: ArmChains, skin: Tensor) -> Tensor:
        """The quadratic forms (T, A, 7, 7) that say how far a change of the angles moves each arm."""
        rates = chains.rates(skin.mean(3, keepdim=True), torch.eye(3)).flatten(2, 3)
        turns = TURN_COST**2 * torch.eye(7) + HAND_TURN_COST**2 * chains.axes.mT @ chains.axes
        return rates.mT @ rates / 3 + (self.target.length / self.target.height) ** 2 * turns

    def _meet_body(self, step: Step, chains: ArmChains, goals: Goals, points: Tensor, near: Nearness) -> None:
        depths = goals.room - near.distances
        outwards = normalize(near.normals + (depths / DEEP).clamp_min(0)[..., None] * goals.ways_out, dim=4, eps=0.5)
        step.at_least(chains.rates(points, outwards), depths, BODY)
        inwards = -((goals.touched[..., None] * softmin(near.by_bone, 3))[..., None] * near.bone_normals).sum(1)
        closing = chains.rates(points, inwards[:, :, None])[:, :, HAND].sum(2)
        step.at_least(closing, _pull(_gaps(near, goals.touched) - goals.gaps), CONTACT)

    def _meet_floor(self, step: Step, chains: ArmChains, goals: Goals, outline: Tensor) -> None:
        levels = (outline[..., 2] - goals.floor) / self.target.height
        lowest, levels = softmin(levels, 3)[..., None, :] @ outline, levels.amin(3, keepdim=True)
        # An arm that points straight down has to swing aside before it can rise.
        aside = (-levels / DEEP).clamp(0, 1)[..., None] * goals.ways_out * (1 - UP)
        rising = chains.rates(lowest, normalize(UP + aside, dim=4))
        step.at_least(rising, CLEARANCE - levels, FLOOR)
        step.at_least(-rising[:, :, HAND, 0], _pull(levels[:, :, HAND, 0] - goals.heights), CONTACT)

    def _join_hands(self, step: Step, chains: ArmChains, goals: Goals, points: Tensor) -> None:
        middles, (left, right) = points.mean(3, keepdim=True), self.pairs
        misses = goals.offsets - (middles[:, left] - middles[:, right])[:, :, HAND, 0] / self.target.height
        needs = _pull((misses.norm(dim=2, keepdim=True) - goals.play).clamp_min(0))
        step.between(
            self.pairs, chains.rates(middles, torch.eye(3))[:, :, HAND], needs * normalize(misses, dim=2), CONTACT
        )

    def _limit_elbows(self, step: Step, chains: ArmChains) -> None:
        bends, lever = chains.bends + chains.angles[..., ELBOW], self.target.length / self.target.height
        step.at_least(lever * torch.eye(7)[ELBOW], lever * (chains.bends.clamp_max(BENDS[0]) - bends), ELBOW_LIMIT)
        step.at_least(-lever * torch.eye(7)[ELBOW], lever * (bends - chains.bends.clamp_min(BENDS[1])), ELBOW_LIMIT)


def _gaps(near: Nearness, touched: Tensor) -> Tensor:
    return (touched * near.by_bone.amin(3)).sum(1)


def _widest(own: Tensor, theirs: Tensor) -> Tensor:
    """The widest gaps that the target's hands may have, given their `own` and the source's."""
    return own.lerp(theirs + _play(theirs - TOUCH), smoothstep(own - theirs, *REACH[::-1]))


def _play(parted: Tensor) -> Tensor:
    """A hand is let go by as much as the source's has parted from its contact, and so no faster than that moves."""
    parted = parted.clamp_min(0)
    return parted.square() / (parted + BLEND)


def _pull(needs: Tensor) -> Tensor:
    return PULL * (needs / PULL).tanh()
