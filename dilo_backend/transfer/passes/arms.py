"""Keep arms out of the body and the floor, and hands on what the source's touch.

Distances are shares of each character's height.
"""

from dataclasses import dataclass, replace

import numpy as np

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.transfer.passes.arm_chains import HAND, SEGMENTS, ArmChains, held
from dilo_backend.transfer.passes.arm_skin import MIDDLES, ON_HAND, OWNERS, ArmSkin, arm_length
from dilo_backend.transfer.passes.arm_step import Step
from dilo_backend.transfer.passes.body import PosedBody, body_of
from dilo_backend.transfer.passes.stage import UP, Actor, Poses, Seen
from dilo_backend.transfer.passes.vectors import IDENTITY, homogeneous, normalised, softmin

# The room that an arm is given. It covers the skin between the points.
CLEARANCE = 0.006
# A source's forearm or hand that is no deeper in its body than this only touches it. Any more is taken as meant.
GRAZE = np.array([0, 0.03, 0.03], np.float32)
# At this depth, the side of the body that the source's arm is on counts as much as the nearest way out.
DEEP = 0.05
# A source's hand touches the body or the floor within the first of these, and its other hand within the second.
TOUCH, CLASP = 0.01, 0.015
# A hand is brought over a gap as wide as the first of these, and not over one as wide as the second.
REACH = (0.12, 0.25)
# Once the source's hand has parted this far, the target's is let go twice as fast.
LET_GO = 0.05
# The most that a contact asks for in one step, so that one out of reach does not drag an arm into the body.
PULL = 0.04
# What each condition counts for, beside moving the arm as far. Flesh gives way at an armpit. Firmer ones overshoot.
BODY, FLOOR, CONTACT, ELBOW_LIMIT = (0.2, 2, 2), 20.0, 4.0, 6.0
# In arm lengths: the move that costs as much as a radian at a joint, and as a radian of the hand in the world.
TURN_COST, HAND_TURN_COST = 0.25, 0.15
# Radians. An elbow is not straightened or bent past these.
BENDS = (0.1, 2.5)
# The last steps heed the floor alone, since an arm that stayed in it would lift the whole body off its feet.
STEPS, FLOOR_STEPS = 5, 4
# Distances that differ by less are blended, so that nothing jumps to another nearest point.
BLEND = 0.012
# After the skin's points comes the one that each hand touches with. After the segments' lowest comes the hand's again.
SKIN_SEGMENTS, SKIN_WEIGHTS = np.append(OWNERS, HAND), np.array([*np.take(BODY, OWNERS), CONTACT], np.float32)
FLOOR_SEGMENTS, FLOOR_WEIGHTS = np.append(SEGMENTS, HAND), np.array([FLOOR, FLOOR, FLOOR, CONTACT], np.float32)


@dataclass(frozen=True)
class Goals:
    """What T frames of the source ask of the target's A arms.

    Their points keep some `room` (T, A, N) from the body, which each segment leaves towards `ways_out` (T, A, 3, 3),
    and stay above the `floor` (T, 1, 1). A hand is within `gaps` (T, A) of the bones that are `touched` (T, A, B), and
    within `heights` (T, A) of the floor. Paired hands are at `offsets` (T, P, 3), give or take `play` (T, P, 1).
    """

    room: np.ndarray
    ways_out: np.ndarray
    floor: np.ndarray
    touched: np.ndarray
    gaps: np.ndarray
    heights: np.ndarray
    offsets: np.ndarray
    play: np.ndarray


class Arms:
    """Turns shoulders, elbows and wrists by the least that meets the goals, in damped Gauss-Newton steps.

    Every condition fades in and the number of steps is fixed, so the result is a continuous function of one frame.
    """

    def __init__(self, source: Actor, target: Actor) -> None:
        self.source, self.target = ArmSkin(source), ArmSkin(target)
        skeleton, bones, body = target.skeleton, self.target.bones, body_of(target.bound)
        self.like_bones = np.eye(len(body.bones), dtype=np.float32)[body.fields[body_of(source.bound).bones]]
        self.pairs = np.argwhere(np.triu(skeleton.twins[bones[:, :1]] == bones[:, 0], 1)).T
        self.signs = np.subtract(*np.eye(len(bones), dtype=np.float32)[self.pairs])
        self.lever = arm_length(target.joints[bones]) / self.target.height
        on_hands = source.outline.on(skeleton.subtrees[bones[:, HAND]])
        self.off_hands = np.where(on_hands, 0, 1e3).astype(np.float32, order="C")
        # What is sunk into the body even when the arms are held out may stay as deep.
        held_out = PosedBody(target, target.reference, self.target.height)
        self.modelled = held_out(homogeneous(self.target.skin(target.reference))).distances.min(2)

    def __call__(self, source: Seen, target: Poses) -> Poses:
        own = self.target
        skin, outline, body = own.skin(target), own.outline(target), PosedBody(own.actor, target, own.height)
        goals, touching = self._goals(source, body, skin, outline)
        chains = ArmChains(own.actor, target, own.bones, own.height)
        costs, limits = self._costs(chains, skin), (np.minimum(chains.bends, BENDS[0]), chains.bends.clip(BENDS[1]))
        skin, outline = held(np.concatenate([skin, touching], 3), SKIN_SEGMENTS), homogeneous(outline)
        out_of_floor = replace(goals, floor=goals.floor - CLEARANCE / 2, heights=goals.heights + np.inf)
        for number in range(STEPS + FLOOR_STEPS):
            step = Step(chains, costs)
            if number < STEPS:
                points = chains.moved(skin)
                _meet_body(step, goals, body, points)
                self._join_hands(step, goals, points)
            _meet_floor(step, goals if number < STEPS else out_of_floor, (chains.moves @ outline).swapaxes(2, 3))
            step.bend(chains.bends.clip(*limits) - chains.bends, self.lever, ELBOW_LIMIT)
            if step.is_empty:
                break
            chains.turn_by(step.solved())
        return chains.posed()

    def _goals(self, source: Seen, body: PosedBody, skin: np.ndarray, outline: np.ndarray) -> tuple[Goals, np.ndarray]:
        """The goals, and the point (T, A, 3, 1) of each hand that is to touch."""
        their_skin, their_body = self.source.skin(source), PosedBody(self.source.actor, source, self.source.height)
        middles = their_body(homogeneous(their_skin @ MIDDLES), True)
        ways_out = normalised(middles.normals(softmin(middles.distances, 2, BLEND)), 2, least=0.5)
        by_segment = np.minimum.reduceat(
            their_body(homogeneous(their_skin), OWNERS == HAND).distances, OWNERS.searchsorted(SEGMENTS), 3
        )
        room = np.minimum(np.minimum(by_segment.min(2) + GRAZE, CLEARANCE).take(OWNERS, 2), self.modelled)
        their_touched = softmin(by_segment[..., HAND], 2, BLEND)
        finer = their_body(homogeneous(self.source.hands(source)), their_touched[..., None] > 0)
        their_gaps = np.vecdot(their_touched, finer.distances.min(3))

        touched, hands = their_touched @ self.like_bones, skin[..., ON_HAND]
        distances = np.vecmat(touched, body(homogeneous(hands), touched[..., None] > 0).distances)
        shares, gaps = softmin(distances, 2, BLEND), _widest(distances.min(2), their_gaps.clip(CLEARANCE))

        their_levels = source.outline[:, 2:] - (floor := source.floor[..., None])
        their_heights, floor = (their_levels + self.off_hands).min(2) / self.source.height, floor / self.target.height
        heights = _widest((outline[:, :, HAND, 2] - floor).min(2), their_heights.clip(CLEARANCE))
        clasps = self._clasps(their_skin[..., ON_HAND], hands)
        return Goals(room, ways_out, floor, touched, gaps, heights, *clasps), hands @ shares[..., None]

    def _clasps(self, theirs: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The source's offsets between its hands (T, A, 3, N), longer as the target's are thicker, and their play."""
        (left, right), offsets = self.pairs, self.signs @ theirs.mean(3)
        along = normalised(offsets, least=BLEND)
        their_depth, depth = (
            (np.vecmat(along, each[:, right]).max(2) - np.vecmat(along, each[:, left]).min(2))[..., None]
            for each in (hands - hands.mean(3, keepdims=True) for hands in (theirs, own))
        )
        return offsets + along * (depth - their_depth), _play(lengths(offsets)[..., None] - their_depth - CLASP)

    def _costs(self, chains: ArmChains, skin: np.ndarray) -> np.ndarray:
        """The quadratic forms (T, A, 7, 7) that say how far a change of the angles moves each arm."""
        middles = (skin @ MIDDLES).repeat(3, 3)
        rates = chains.rates(middles, np.broadcast_to(np.tile(IDENTITY, 3), middles.shape), SEGMENTS.repeat(3))
        hand = np.tile(IDENTITY, 3) @ chains.axes
        turns = TURN_COST**2 * np.eye(7, dtype=np.float32) + HAND_TURN_COST**2 * hand.mT @ hand
        return rates / 3 @ rates.mT + self.lever**2 * turns

    def _join_hands(self, step: Step, goals: Goals, points: np.ndarray) -> None:
        middles = points[:, :, :3, :-1] @ MIDDLES[:, HAND]
        misses = goals.offsets - self.signs @ middles
        needs = _pull(np.maximum(lengths(misses)[..., None] - goals.play, 0))
        step.join(self.signs, middles, needs * normalised(misses), CONTACT)


def _meet_body(step: Step, goals: Goals, body: PosedBody, points: np.ndarray) -> None:
    shares = np.zeros((*goals.touched.shape, points.shape[3]), np.float32)
    shares[..., -1] = goals.touched
    near = body(points, shares > 0)
    depths = np.maximum(goals.room[:, :, None] - near.distances[..., :-1], 0)
    shares[..., :-1] = np.square(depths)
    normals, depths = near.normals(shares) / (shares.sum(2, keepdims=True) + 1e-20), depths.max(2)
    outwards = normals[..., :-1] + depths[:, :, None] / DEEP * goals.ways_out.take(OWNERS, 3)
    # As the hand turns, another of its points may come nearer than the one that it touches with.
    nearer = np.vecmat(normals[..., -1], points[:, :, :3, ON_HAND] - points[:, :, :3, -1:]).min(2)
    closing = _pull(np.vecdot(goals.touched, near.distances[..., -1]) + nearer - goals.gaps)
    directions = np.concatenate([normalised(outwards, 2, least=0.5), -normals[..., -1:]], 3)
    step.push(points[:, :, :3], directions, np.dstack([depths, closing]), SKIN_SEGMENTS, SKIN_WEIGHTS)


def _meet_floor(step: Step, goals: Goals, outline: np.ndarray) -> None:
    levels = outline[:, :, 2].min(3) - goals.floor
    needs = np.dstack([CLEARANCE - levels, _pull(levels[..., HAND] - goals.heights)])
    if needs.max() > 0:
        lowest = np.vecdot(outline[:, :, :3], softmin(outline[:, :, 2:3], 4, BLEND))
        # An arm that points straight down has to swing aside before it can rise.
        aside = (-levels / DEEP).clip(0, 1)[:, :, None] * goals.ways_out * (1 - UP[:, None])
        directions = normalised(UP[:, None] + aside, 2).take(FLOOR_SEGMENTS, 3)
        directions[..., -1] *= -1
        step.push(lowest.take(FLOOR_SEGMENTS, 3), directions, needs, FLOOR_SEGMENTS, FLOOR_WEIGHTS)


def _widest(own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The widest gaps that the target's hands may have, given their `own` and the source's."""
    allowed = theirs + _play(theirs - TOUCH)
    return allowed + ramp(own - theirs, *REACH) * (own - allowed)


def _play(parted: np.ndarray) -> np.ndarray:
    """A hand is let go by as much as the source's has parted from its contact, so it never jumps away."""
    parted = np.maximum(parted, 0)
    return np.square(parted) / (parted + BLEND) * (1 + parted / LET_GO)


def _pull(needs: np.ndarray) -> np.ndarray:
    return PULL * np.tanh(needs / PULL)
