"""Keep planted feet planted on legs of other proportions. Lengths are in leg lengths."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.geometry.bones.hierarchy import nearest_marked
from dilo_backend.geometry.rotations import rotate, rotation_between, vector_to_rotation
from dilo_backend.transfer.passes.stage import UP, Actor, Patch, Poses, Seen, hinge, smoothstep

# The depth of what bears the weight, and the heights between which a foot is let go.
CONTACT_DEPTH, LIFTED = 0.02, (0.025, 0.14)
# A foot is moved in full up to this far, and never twice as far: beyond, sliding is the lesser evil.
MAX_SHIFT = 0.25
# The same for the part that is due to rolling on a sole of another length, which a toon's shoes make vast.
MAX_ROLL = 0.04
# The share of its slack, one less the cosine of its bend, that a knee keeps. Locking it would pop.
KEPT_SLACK = 0.3
# Radians. A straight knee starts to bend gently over this angle, at the cost of a millimetre on a person.
SOFT_KNEE = 0.1
# A foot that is moved this far has its knee bent the clip's usual way. Choosing the way by frame would pop.
FLIP = 0.08
# Radians. The usual way is backwards only if the clip's mean bend is so far that way, as an animal's may be.
BACKWARDS = -0.15
# Later rounds make up for the skin of a foot that follows the shin, and lift a knee or a seat out of the floor.
ROUNDS = 3


class Feet:
    """A foot near the floor goes where the source's is, at the offset between their stances, by two-bone IK.

    Its place depends on the source's foot alone. So it rests whenever that does, and no frame depends on another.
    The ground is as high as the lowest foot in a `survey` of the clip, which may play on a stage above the floor.
    """

    def __init__(self, source: Actor, target: Actor, survey: Seen) -> None:
        self.target, skeleton = target, target.skeleton
        feet = np.flatnonzero(skeleton.column("foot"))
        self.feet = feet[
            [all(each.outline.on(skeleton.subtrees[foot]).any() for each in (source, target)) for foot in feet]
        ]
        limbs = skeleton.limbs()
        self.hips, self.knees = limbs[skeleton.subtrees[limbs][:, self.feet].argmax(0)], skeleton.parents[self.feet]
        self.shoes = target.outline[target.outline.on(skeleton.in_foot)]
        self.soles = [Soles(each, skeleton.subtrees[self.feet]) for each in (source.outline, self.shoes)]
        # From the source's heels and toes to the target's, and from its ankles, when both stand in the reference pose.
        self.sole_offsets = self.soles[1].rest - self.soles[0].rest
        self.ankle_offsets = (target.joints - source.joints)[self.feet] - UP * self.sole_offsets.mean(1)
        self.ground = max(min(self.soles[0](survey.outline)[1].flatten().tolist(), default=0), 0)
        # Toes that the source does not show would move by a guess, and so stay flat instead.
        self.leaders = nearest_marked(
            skeleton.parents, source.rig.has_skin | ~skeleton.in_foot | skeleton.column("foot")
        )
        bends = self._legs(target.posed(survey.rotations, survey.joints[:, 0]))[3]
        self.ways = torch.where(bends.mean(0) < BACKWARDS, -1, 1)
        self.body = target.outline[target.outline.on(~skeleton.in_arm & ~skeleton.in_foot)]

    def planted(self, source: Seen) -> Tensor:
        """Return how firmly (T, F), from 0 to 1, each foot stands: it is low, and not on its side."""
        level = smoothstep(source.rotations[:, self.feet, 2, 0].abs(), 0.95, 0.6)
        return level * smoothstep(self.soles[0](source.outline)[1] - self.ground, *LIFTED[::-1])

    def standing(self, source: Seen) -> np.ndarray:
        """Return how firmly (T,) any foot stands."""
        return self.planted(source).numpy().max(1, initial=0)

    def __call__(self, source: Seen, target: Poses) -> Poses:
        if not len(self.feet):
            return target
        target = self.target.posed(target.rotations[:, self.leaders], target.joints[:, 0])
        theirs, own = self.soles
        ends, heights = theirs(source.outline)
        contact = ((theirs.rest[..., 2] - ends[..., 2]) / CONTACT_DEPTH).softmax(2)[..., None]
        turns = target.rotations[:, self.feet]
        places = ends + _headed(turns[:, :, None], self.sole_offsets)

        def missed(poses: Poses) -> Tensor:
            """The moves (T, F, 3) that put the soles where the source's are."""
            own_ends, own_heights = own(self.target.skin(poses, self.shoes))
            return torch.cat([(contact * (places - own_ends)).sum(2)[..., :2], (heights - own_heights)[..., None]], 2)

        misses, planted, floor = missed(target), self.planted(source), source.outline[..., 2].amin(1, keepdim=True)
        ankles = (source.joints - target.joints)[:, self.feet] + _headed(turns, self.ankle_offsets)
        forgone = _forgone(misses - ankles, heights)

        def moved(misses: Tensor, rise: Tensor) -> Tensor:
            """The moves (T, F, 3) of the feet under hips that rise (T, 1). A lifted one only clears the floor."""
            left = misses - UP * rise[..., None]
            moves = planted[..., None] * _limited(left - forgone, MAX_SHIFT)
            return moves + UP * (floor - heights + left[..., 2] - moves[..., 2]).clamp_min(0)[..., None]

        # The hips keep their path, at the height that the lowest foot gives them, and the legs do the rest.
        rise = heights.amin(1, keepdim=True) - (heights - misses[..., 2]).amin(1, keepdim=True)
        rise = rise - self._drop(target, moved(misses, rise), planted)
        poses = self._reach(target, rise, moves := moved(misses, rise))
        for _ in range(ROUNDS - 1):
            misses = missed(poses) + moves + UP * rise[..., None]
            rise = rise + (floor - self.target.skin(poses, self.body)[..., 2].amin(1, keepdim=True)).clamp_min(0)
            poses = self._reach(target, rise, moves := moved(misses, rise))
        return poses

    def _legs(self, poses: Poses) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The thighs and the shins (T, F, 3), and the axes (T, F, 3) and the angles (T, F) of the knees' bends."""
        thighs = poses.joints[:, self.knees] - poses.joints[:, self.hips]
        shins = poses.joints[:, self.feet] - poses.joints[:, self.knees]
        return thighs, shins, *hinge(self.target.skeleton, poses, self.knees, thighs, shins)

    def _drop(self, poses: Poses, moves: Tensor, planted: Tensor) -> Tensor:
        """How far (T, 1) the hips must come down for the planted feet to make their moves (T, F, 3)."""
        thighs, shins, _, angles = self._legs(poses)
        wanted = thighs + shins + moves
        spare = 2 * thighs.norm(dim=2) * shins.norm(dim=2) * (1 - KEPT_SLACK) * (1 - angles.cos())
        # The knee gives less and less of what it has to spare, so that the hips take over without a kink.
        squares = (thighs + shins).square().sum(2)
        asked = (wanted.square().sum(2) - squares).clamp_min(0)
        excess = wanted.norm(dim=2) - (squares - spare * (-asked / (spare + 1e-9)).expm1()).sqrt()
        # Lowering the hips helps only a leg that points down.
        down = -normalize(wanted, dim=2)[..., 2]
        drops = planted * excess.clamp_min(0) * smoothstep(down, 0.2, 0.6) / down.clamp_min(0.2)
        return drops.amax(1, keepdim=True)

    def _reach(self, poses: Poses, rise: Tensor, moves: Tensor) -> Poses:
        """The poses, higher by `rise` (T, 1), with legs that move the feet (T, F, 3) and do not turn them."""
        thighs, shins, axes, angles = self._legs(poses)
        wanted, lengths = thighs + shins + moves, thighs.norm(dim=2) * shins.norm(dim=2)
        slack = 1 - angles.cos()
        needed = slack - (wanted.square().sum(2) - (thighs + shins).square().sum(2)) / (2 * lengths)
        least = KEPT_SLACK * slack + 1e-9
        needed = torch.where(needed > least, needed, least * (needed / least - 1).clamp_max(0).exp())
        changes = (1 - needed).clamp(-1, 1).acos() - angles.abs()
        changes = changes * (1 - (-(changes.abs() + angles.abs()) / SOFT_KNEE).exp())
        changes = self.ways * changes - 2 * angles * (self.ways * angles < 0) * smoothstep(moves.norm(dim=2), 0, FLIP)
        bends = vector_to_rotation(axes * changes[..., None])
        swings = rotation_between(thighs + rotate(bends, shins), wanted)
        rotations, subtrees = poses.rotations.clone(), self.target.skeleton.subtrees
        rotations[:, self.knees] = bends @ rotations[:, self.knees]
        legs, bones = (subtrees[self.hips] & ~subtrees[self.feet]).nonzero()
        rotations[:, bones] = swings[:, legs] @ rotations[:, bones]
        return self.target.posed(rotations, poses.joints[:, 0] + UP * rise)


class Soles:
    """Reads F feet, each of some marked `bones` (F, K), from the posed points of an outline."""

    def __init__(self, outline: Patch, bones: np.ndarray) -> None:
        self.others = torch.where(outline.on(bones), 0, torch.inf)
        # The heel and the toe are what lies furthest down and back, and down and forward.
        reaches = torch.tensor([[0, 0.5, -1], [0, -0.5, -1]]) @ outline.points.T
        self.shares = (reaches / CONTACT_DEPTH - self.others[:, None]).softmax(2)
        self.rest = self.shares @ outline.points

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the heels and the toes (T, F, 2, 3), and the height (T, F) of each foot's lowest point."""
        return torch.einsum("fen,tnc->tfec", self.shares, points), (points[:, None, :, 2] + self.others).amin(2)


def _headed(turns: Tensor, offsets: Tensor) -> Tensor:
    """Offsets (..., 3) turned about the vertical as feet (..., 3, 3) are. A foot's left stays level as it rolls."""
    (x, y, _), (across, along, up) = turns[..., 0].unbind(-1), offsets.unbind(-1)
    return torch.stack([across * x - along * y, across * y + along * x, up.expand_as(x * up)], -1)


def _forgone(rolls: Tensor, heights: Tensor) -> Tensor:
    """What is left out (T, F, 3) of the moves that are due to rolling. The lowest foot still touches down."""
    excess = rolls - _limited(rolls, MAX_ROLL)
    raised = heights + (-excess[..., 2]).clamp_min(0)
    floats = raised - heights - raised.amin(1, keepdim=True) + heights.amin(1, keepdim=True)
    return excess * (1 - UP) - UP * floats.clamp_min(0)[..., None]


def _limited(moves: Tensor, limit: float) -> Tensor:
    sizes = moves.norm(dim=-1, keepdim=True).clamp_min(limit) / limit
    return moves * (1 + (sizes - 1).tanh()) / sizes
