"""Inverse kinematics for legs of two or more bones. Lengths are in leg lengths."""

from dataclasses import dataclass

import numpy as np

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.transfer.passes.stage import UP, Actor, Poses, hinge
from dilo_backend.transfer.passes.vectors import cross, normalised, rotations_by

# The share of its slack, one less the cosine of its bend, that a knee keeps. Locking it would pop.
KEPT_SLACK = 0.3
# Radians. A straight knee starts to bend gently over this angle, at the cost of a millimetre on a person.
SOFT_KNEE = 0.1
# A foot that is moved this far has its knee bent the clip's usual way. Choosing the way by frame would pop.
FLIP = 0.08
# Radians. The usual way is backwards only if the clip's mean bend is so far that way, as an animal's may be.
BACKWARDS = -0.15


@dataclass(frozen=True)
class Bends:
    """F legs in T poses: the ways (T, F, 3) from hip to knee and on to the foot, and the knees' axes and angles."""

    thighs: np.ndarray
    shins: np.ndarray
    axes: np.ndarray
    angles: np.ndarray

    @property
    def spans(self) -> np.ndarray:
        return self.thighs + self.shins

    @property
    def rate(self) -> np.ndarray:
        """By how much (T, F) the square of a span grows with the cosine of the knee's bend."""
        return 2 * lengths(self.thighs) * lengths(self.shins)

    @property
    def spare(self) -> np.ndarray:
        """By how much (T, F) the square of a span may grow."""
        return self.rate * (1 - KEPT_SLACK) * (1 - np.cos(self.angles))

    def growth(self, moves: np.ndarray) -> np.ndarray:
        """Return by how much (T, F) the square of a span grows when its foot makes a move (T, F, 3)."""
        return np.vecdot(2 * self.spans + moves, moves)


class Knees:
    """Two-bone IK about one joint of each of F legs. A `survey` of the clip says which way each bends."""

    def __init__(self, actor: Actor, hips: np.ndarray, knees: np.ndarray, feet: np.ndarray, survey: Poses) -> None:
        self.actor, self.hips, self.knees, self.feet = actor, hips, knees, feet
        below = actor.skeleton.subtrees
        self.bent, self.swung = ((below[each] & ~below[feet]).nonzero() for each in (knees, hips))
        self.ways = np.where(self.bends(survey).angles.mean(0) < BACKWARDS, -1, 1).astype(np.float32)

    def bends(self, poses: Poses) -> Bends:
        thighs = poses.joints[:, self.knees] - poses.joints[:, self.hips]
        shins = poses.joints[:, self.feet] - poses.joints[:, self.knees]
        return Bends(thighs, shins, *hinge(self.actor.skeleton, poses, self.knees, thighs, shins))

    def reach(self, poses: Poses, bends: Bends, moves: np.ndarray) -> Poses:
        """Return the poses with legs that move the feet (T, F, 3) and do not turn them."""
        angles, wanted = bends.angles, bends.spans + moves
        slack = 1 - np.cos(angles)
        needed, least = slack - bends.growth(moves) / bends.rate, KEPT_SLACK * slack + 1e-9
        needed = np.where(needed > least, needed, least * np.exp(np.minimum(needed / least - 1, 0)))
        changes = np.arccos(np.maximum(1 - needed, -1)) - np.abs(angles)
        changes *= 1 - np.exp(-(np.abs(changes) + np.abs(angles)) / SOFT_KNEE)
        changes = self.ways * changes - 2 * angles * (self.ways * angles < 0) * ramp(lengths(moves), 0, FLIP)
        turns = rotations_by(bends.axes * changes[..., None])
        bent = bends.thighs + np.matvec(turns, bends.shins)
        axes = cross(bent, wanted)
        swings = rotations_by(normalised(axes) * np.arctan2(lengths(axes), np.vecdot(bent, wanted))[..., None])
        rotations = poses.rotations.copy()
        for each, (numbers, bones) in ((turns, self.bent), (swings, self.swung)):
            rotations[:, bones] = each[:, numbers] @ rotations[:, bones]
        return self.actor.posed(rotations, poses.joints[:, 0])


class Legs:
    """The legs of F `feet`. An animal's hind leg has two knees, which share a move by what they have to spare."""

    def __init__(self, actor: Actor, feet: np.ndarray, survey: Poses) -> None:
        skeleton = actor.skeleton
        hips = skeleton.limbs()[skeleton.subtrees[skeleton.limbs()][:, feet].argmax(0)]
        lower, upper = skeleton.parents[feet], skeleton.ends[hips]
        self.lower, self.has_upper = Knees(actor, hips, lower, feet, survey), upper < lower
        self.upper = Knees(actor, hips, np.where(self.has_upper, upper, lower), feet, survey)

    def bends(self, poses: Poses) -> tuple[Bends, Bends | None]:
        """Return how the lower knees are bent in some poses, and any upper ones."""
        return self.lower.bends(poses), self.upper.bends(poses) if self.has_upper.any() else None

    def drop(self, knees: tuple[Bends, Bends | None], moves: np.ndarray, planted: np.ndarray) -> np.ndarray:
        """Return how far (T, 1) the hips must come down for the `planted` (T, F) feet to make moves (T, F, 3)."""
        bends, upper = knees
        spare = bends.spare + self.has_upper * upper.spare if upper else bends.spare
        wanted, growth = bends.spans + moves, bends.growth(moves)
        # The knees give less and less of what they have to spare, so that the hips take over without a kink.
        given = -spare * np.expm1(-np.maximum(growth, 0) / (spare + 1e-9))
        excess = lengths(wanted) - np.sqrt(np.vecdot(wanted, wanted) - growth + given)
        # Lowering the hips helps only a leg that points down.
        down = -normalised(wanted)[..., 2]
        return (planted * np.maximum(excess, 0) * ramp(down, 0.2, 0.6) / np.maximum(down, 0.2)).max(1, keepdims=True)

    def reach(self, poses: Poses, knees: tuple[Bends, Bends | None], rise: np.ndarray, moves: np.ndarray) -> Poses:
        """Return the poses, higher by `rise` (T, 1), with legs that move the feet (T, F, 3) and do not turn them."""
        poses, (bends, upper) = Poses(poses.rotations, poses.joints + UP * rise[..., None]), knees
        if upper:
            wanted = bends.spans + moves
            shares = self.has_upper * upper.spare / (upper.spare + bends.spare + 1e-9)
            poses = self.upper.reach(poses, upper, shares[..., None] * moves)
            bends = self.lower.bends(poses)
            moves = wanted - bends.spans
        return self.lower.reach(poses, bends, moves)
