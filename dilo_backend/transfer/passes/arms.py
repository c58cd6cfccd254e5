"""Keep arms out of the body and the floor, and hands on what the source's touch.

Distances are shares of each character's height.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dilo_backend.transfer.passes.arm_chains import ELBOW, ArmChains, arm_bones, segments_of
from dilo_backend.transfer.passes.body import body_of
from dilo_backend.transfer.passes.stage import Actor, Patch, Poses, Seen, smoothstep

POINTS, FLOOR_POINTS = 14, 64
# In arm lengths from the wrist. What lies further is a weapon, which would lever the arm about.
HAND_REACH = 0.7
# The room that an arm is given where the source's has as much. It covers the skin between the points.
CLEARANCE = 0.008
# What the upper arm, the forearm and the hand count for. Flesh gives way at an armpit.
FIRMNESS = torch.tensor([0.1, 1, 1])[:, None]
# Distances that differ by less than this are blended, so that nothing jumps from one nearest point to another.
BLEND = 0.012
# At this depth, the way that the source's arm lies from its body counts as much as the nearest way out.
DEEP = 0.03
# A source's hand touches within the first of these, and is free beyond the second.
TOUCH, CLASP = 0.008, 0.015
# A hand is brought over a gap as wide as the first of these, and not over one as wide as the second.
REACH = (0.12, 0.25)
# What an unmet condition costs beside moving the arm's skin as far.
STIFFNESS = 1.0
PULL = 0.04
GRIP = 2
SLOPE = 1
ONSET = 0.006
# In arm lengths: the move of the skin that costs as much as a radian at a joint, or of the hand in the world.
TURN_COST, HAND_TURN_COST = 0.25, 0.15
# Radians: the longest step, and the tightest that an elbow is bent.
MAX_STEP, MAX_BEND = 0.3, 2.5
STEPS = 7
UP = torch.tensor([0.0, 0, 1])


@dataclass(frozen=True)
class Nearness:
    """How the points (T, A, 3, N) of the arms' segments lie to the body.

    They are at signed `distances` from it, which grow along `normals` (..., 3). `by_bone` (T, B, A, N) and
    `bone_normals` (T, B, A, N, 3) say the same of the hands and each of the body's bones.
    """

    distances: Tensor
    normals: Tensor
    by_bone: Tensor
    bone_normals: Tensor


class ArmSkin:
    """The points that stand for one character's arms, whose segments are made of some marked bones (A, 3, K)."""

    def __init__(self, actor: Actor, bones: np.ndarray) -> None:
        self.actor, self.body, self.shape = actor, body_of(actor.rig), (len(bones), 3, -1)
        self.height = float(np.ptp(actor.outline.points[:, 2].numpy()))
        segments, probes, joints = segments_of(actor.skeleton, bones), actor.probes, actor.joints[bones]
        self.length = joints.diff(dim=1).norm(dim=2).sum(1).mean()
        shoulder, elbow, wrist = (probes.points - joints[:, :, None]).norm(dim=3).unbind(1)
        usable = probes.on(segments) & torch.stack([elbow < shoulder, elbow >= 0, wrist < HAND_REACH * self.length], 1)
        self.skin = _spread(probes, usable, POINTS, joints, bones)
        self.outline = _spread(actor.outline, actor.outline.on(segments), FLOOR_POINTS, joints, bones)

    def points(self, poses: Poses, patch: Patch) -> Tensor:
        return self.actor.skin(poses, patch).unflatten(1, self.shape)

    def nearness(self, poses: Poses, points: Tensor) -> Nearness:
        distances, gradients = self.body(poses, points.flatten(1, 3))
        distances = distances / self.height
        shares = _softmin(distances, 1)
        return Nearness(
            (shares * distances).sum(1).unflatten(1, self.shape),
            (shares[:, :, None] * gradients).sum(1).mT.unflatten(1, self.shape),
            distances.unflatten(2, self.shape)[:, :, :, 2],
            gradients.mT.unflatten(2, self.shape)[:, :, :, 2],
        )


class Arms:
    """Turns shoulders, elbows and wrists by the least that meets the conditions, in a few Gauss-Newton steps.

    Every condition fades in smoothly and the steps are fixed, so the result is a continuous function of one frame.
    """

    def __init__(self, source: Actor, target: Actor) -> None:
        self.bones = arm_bones(target.skeleton)
        self.source, self.target = ArmSkin(source, self.bones), ArmSkin(target, self.bones)
        body = self.target.body
        self.like_bones = torch.eye(len(body.bones))[:, body.fields[self.source.body.bones]]
        twins = target.skeleton.twins[self.bones[:, 0]]
        self.pairs = np.argwhere(np.triu(twins[:, None] == self.bones[:, 0], 1)).T
        # An arm that is modelled sunk into its body even when it is held out may stay as deep.
        held_out = target.posed(torch.eye(3).expand(1, len(target.skeleton), 3, 3), torch.zeros(1, 3))
        self.modelled = self.target.nearness(held_out, self.target.points(held_out, self.target.skin)).distances

    def __call__(self, source: Seen, target: Poses) -> Poses:
        own, chains = self.target, ArmChains(self.target.actor, target, self.bones)
        skin, outline = own.points(target, own.skin), own.points(target, own.outline)
        their_skin = self.source.points(source, self.source.skin)
        theirs, near = self.source.nearness(source, their_skin), own.nearness(target, skin)
        room = theirs.distances.amin(3, keepdim=True).clamp_max(CLEARANCE).minimum(self.modelled)
        ways_out = normalize(theirs.normals.mean(3, keepdim=True), dim=4, eps=0.5)
        floor = source.outline[..., 2].amin(1)[:, None, None, None]

        their_gaps = theirs.by_bone.amin(3)
        touched = _softmin(their_gaps, 1)
        their_gaps, touched = (touched * their_gaps).sum(1).clamp_min(CLEARANCE / 2), self.like_bones @ touched
        gaps = _closed((touched * near.by_bone.amin(3)).sum(1), their_gaps)
        their_heights = (self.source.points(source, self.source.outline)[..., 2] - floor)[:, :, 2].amin(2)
        heights = _closed((outline[..., 2] - floor)[:, :, 2].amin(2) / own.height, their_heights.clamp_min(0) / self.source.height)
        clasps, offsets = self._clasps(their_skin[:, :, 2], skin[:, :, 2])

        costs = self._costs(chains, skin)
        for step in range(STEPS):
            points, edges = chains.moved(skin), chains.moved(outline)
            near = own.nearness(target, points) if step else near
            depths = room - near.distances
            directions = normalize(near.normals + (depths / DEEP).clamp_min(0)[..., None] * ways_out, dim=4, eps=0.5)
            system = System(costs)
            system.at_least(chains.rates(points, directions) / own.height, depths, FIRMNESS)

            levels = (edges[..., 2] - floor) / own.height
            lowest, levels = _softmin(levels, 3)[..., None, :] @ edges, levels.amin(3, keepdim=True)
            rising = chains.rates(lowest, normalize(UP + (-levels / DEEP).clamp(0, 1)[..., None] * ways_out * (1 - UP), dim=4))
            system.at_least(rising / own.height, -levels, 10)
            system.at_least(-rising[:, :, 2, 0] / own.height, _pull(levels[:, :, 2, 0] - heights), GRIP)

            shares = touched[..., None] * _softmin(near.by_bone, 3)
            inwards = -(shares[..., None] * near.bone_normals).sum(1)[:, :, None]
            closing = chains.rates(points, inwards)[:, :, 2].sum(2) / own.height
            system.at_least(closing, _pull((touched * near.by_bone.amin(3)).sum(1) - gaps), GRIP)

            bends, bending = chains.bends + chains.angles[..., ELBOW], torch.eye(7)[ELBOW] * own.length / own.height
            system.at_least(bending, (chains.bends.clamp_max(0.1) - bends) * bending[ELBOW], 3)
            system.at_least(-bending, (bends - chains.bends.clamp_min(MAX_BEND)) * bending[ELBOW], 3)

            middles = points.mean(3, keepdim=True)
            hands, moving = middles[:, :, 2, 0] / own.height, chains.rates(middles, torch.eye(3))[:, :, 2] / own.height
            left, right = self.pairs
            misses = offsets - hands[:, left] + hands[:, right]
            needs = _pull((misses.norm(dim=2, keepdim=True) - clasps).clamp_min(0))
            system.between(self.pairs, moving, needs * normalize(misses, dim=2), (GRIP * needs / (needs + ONSET)).sqrt()[..., 0])
            steps = system.solved()
            chains.turn_to(chains.angles + steps * (1 + (steps.norm(dim=2, keepdim=True) / MAX_STEP) ** 2).rsqrt())
        return chains.posed()

    def _costs(self, chains: ArmChains, skin: Tensor) -> Tensor:
        """The quadratic forms (T, A, 7, 7) that say how far a change of the angles moves each arm."""
        rates = chains.rates(skin.mean(3, keepdim=True), torch.eye(3)).flatten(2, 3)
        turns = TURN_COST**2 * torch.eye(7) + HAND_TURN_COST**2 * chains.axes.mT @ chains.axes
        return (rates.mT @ rates / 3 + self.target.length**2 * turns) / self.target.height**2

    def _clasps(self, theirs: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """How firmly (T, P) each pair of hands (T, A, N, 3) is held together, and at what offset (T, P, 3)."""
        left, right = self.pairs
        theirs, own = theirs / self.source.height, own / self.target.height
        wanted, offsets = ((each[:, left] - each[:, right]).mean(2) for each in (theirs, own))
        along = normalize(wanted, dim=2, eps=0.02)[..., None]
        their_gaps, gaps = ((each[:, left] @ along).amin(2) - (each[:, right] @ along).amax(2) for each in (theirs, own))
        # The source's offset, longer by as much as the target's hands are thicker.
        wanted = wanted + along[..., 0] * (their_gaps - gaps + ((offsets - wanted)[..., None] * along).sum(2))
        return _slack(their_gaps - CLASP), wanted


class System:
    """The normal equations of one step of the arms' angles (T, A, 7), which has these `costs` (T, A, 7, 7)."""

    def __init__(self, costs: Tensor) -> None:
        self.blocks, self.forces = costs / STIFFNESS, torch.zeros(*costs.shape[:3], 1)
        self.rows, self.misses = torch.zeros(len(costs), 0, 7 * costs.shape[1]), torch.zeros(len(costs), 0, 1)

    def at_least(self, rates: Tensor, needs: Tensor, weights: Tensor | float) -> None:
        """Ask that values, which change at `rates` (T, A, ..., 7), grow by any positive `needs` (T, A, ...)."""
        needs, shape = needs.clamp_min(0), (*needs.shape[:2], -1, 7)
        pulls = (weights * needs / (needs + ONSET))[..., None] * rates
        pulls, rates = pulls.reshape(shape).mT, rates.expand_as(pulls).reshape(shape)
        self.blocks, self.forces = self.blocks + pulls @ rates, self.forces + pulls @ needs.reshape(*shape[:3], 1)

    def between(self, pairs: np.ndarray, rates: Tensor, misses: Tensor, weights: Tensor) -> None:
        """Ask that the offsets between pairs (2, P) of points with `rates` (T, A, 3, 7) change by `misses` (T, P, 3)."""
        first, second = torch.eye(rates.shape[1])[pairs]
        rows = (first - second)[:, None, :, None] * rates.transpose(1, 2)[:, None]
        self.rows = (weights[..., None, None] * rows.flatten(3)).flatten(1, 2)
        self.misses = (weights[..., None] * misses).flatten(1)[..., None]

    def solved(self) -> Tensor:
        blocks = (self.blocks[:, :, :, None] * torch.eye(self.blocks.shape[1])[:, None, :, None]).flatten(3).flatten(1, 2)
        steps = torch.linalg.solve(blocks + self.rows.mT @ self.rows, self.forces.flatten(1, 2) + self.rows.mT @ self.misses)
        return steps.reshape(self.forces.shape[:3])


def _closed(own: Tensor, theirs: Tensor) -> tuple[Tensor, Tensor]:
    """The widest gaps that the target's hands may have, given their `own` and the source's, and what those count for."""
    return own + (theirs + _slack(theirs - TOUCH) - own) * smoothstep(own - theirs, *REACH[::-1])


def _slack(parted: Tensor) -> Tensor:
    parted = parted.clamp_min(0)
    return SLOPE * parted.square() / (parted + BLEND)


def _pull(needs: Tensor) -> Tensor:
    return PULL * (needs / PULL).tanh()


def _softmin(distances: Tensor, dim: int) -> Tensor:
    shares = ((distances.amin(dim, keepdim=True) - distances) / BLEND).clamp_min(-30).exp()
    return shares / shares.sum(dim, keepdim=True)


def _spread(patch: Patch, marked: Tensor, count: int, joints: Tensor, bones: np.ndarray) -> Patch:
    """`count` of each segment's marked points (A, 3, P), by farthest point sampling. One with none has its joint."""
    points = torch.cat([joints.flatten(0, 1), patch.points])
    weights = torch.cat([torch.eye(patch.weights.shape[1])[bones.ravel()], patch.weights])
    chosen = []
    for segment, marks in enumerate(marked.flatten(0, 1).numpy()):
        own = np.flatnonzero(marks) + bones.size if marks.any() else np.array([segment])
        among = points[own].numpy()
        distances = np.square(among - among.mean(0)).sum(1) + 1e3
        for _ in range(count):
            chosen.append(own[pick := distances.argmax()])
            distances = np.minimum(distances, np.square(among - among[pick]).sum(1))
    return Patch(points, weights)[torch.tensor(chosen)]
