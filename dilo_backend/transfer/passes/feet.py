"""Keep planted feet planted on legs of other proportions. Lengths are in leg lengths."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dilo_backend.geometry.rotations import rotate, rotation_between, vector_to_rotation
from dilo_backend.transfer.passes.stage import Actor, Patch, Poses, Seen, hinge, smoothstep

# The depth of what bears the weight, and the heights between which a foot is let go.
CONTACT_DEPTH, LIFTED = 0.02, (0.05, 0.35)
# A foot is moved in full up to this far, and never twice as far: beyond, sliding is the lesser evil.
MAX_SHIFT = 0.25
# Radians. A knee that is bent by less than this turns far for a small change of reach, so the hips give way instead.
STIFF_KNEE = 0.4
# The share of its slack, one less the cosine of its bend, that a knee keeps. Locking it would pop.
KEPT_SLACK = 0.3
# Radians. A straight knee starts to bend gently over this angle, at the cost of a millimetre on a person.
SOFT_KNEE = 0.1
# Later rounds make up for the skin of a foot that follows the shin, and lift a knee or a seat out of the floor.
ROUNDS = 3


class Feet:
    """A foot near the floor goes where the source's is, at the offset between their stances, by two-bone IK.

    Its place depends on the source's foot alone. So it rests whenever that does, and no frame depends on another.
    """

    def __init__(self, source: Actor, target: Actor) -> None:
        self.target, skeleton = target, target.skeleton
        feet = np.flatnonzero(skeleton.column("foot"))
        self.feet = feet[
            [all(each.outline.on(skeleton.subtrees[foot]).any() for each in (source, target)) for foot in feet]
        ]
        limbs = skeleton.limbs()
        self.hips, self.knees = limbs[skeleton.subtrees[limbs][:, self.feet].argmax(0)], skeleton.parents[self.feet]
        self.shoes = target.outline[target.outline.on(skeleton.in_foot)]
        self.soles = [Soles(each, skeleton.subtrees[self.feet]) for each in (source.outline, self.shoes)]
        self.body = target.outline[target.outline.on(~skeleton.in_arm & ~skeleton.in_foot)]

    def planted(self, source: Seen) -> Tensor:
        """Return how firmly (T, F), from 0 to 1, each foot stands: it is low, and not on its side."""
        level = smoothstep(source.rotations[:, self.feet, 2, 0].abs(), 0.95, 0.6)
        return level * smoothstep(self.soles[0](source.outline)[1], *LIFTED[::-1])

    def standing(self, source: Seen) -> np.ndarray:
        """Return how firmly (T,) any foot stands."""
        return self.planted(source).numpy().max(1, initial=0)

    def __call__(self, source: Seen, target: Poses) -> Poses:
        if not len(self.feet):
            return target
        theirs, own = self.soles
        ends, heights = theirs(source.outline)
        contact = ((theirs.rest[..., 2] - ends[..., 2]) / CONTACT_DEPTH).softmax(2)[..., None]
        lefts = target.rotations[:, self.feet, None, :2, 0]  # A foot's left stays level as it rolls from heel to toe.
        across, along, _ = (own.rest - theirs.rest)[..., None].unbind(2)
        places = ends[..., :2] + across * lefts + along * lefts.flip(3) * torch.tensor([-1, 1])

        def missed(poses: Poses) -> Tensor:
            own_ends, own_heights = own(self.target.skin(poses, self.shoes))
            return torch.cat([(contact * (places - own_ends[..., :2])).sum(2), (heights - own_heights)[..., None]], 2)

        planted, misses, floor = self.planted(source), missed(target), source.outline[..., 2].amin(1, keepdim=True)
        shift = self._shift(target, misses, planted)[:, None]
        moves = planted[..., None] * _limited(misses - shift)
        forgone = misses - shift - moves
        poses = self._reach(Poses(target.rotations, target.joints + shift), moves)
        for _ in range(ROUNDS - 1):
            sunk = floor - self.target.skin(poses, self.body)[..., 2].amin(1, keepdim=True)
            rise = pad(sunk.clamp_min(0), (2, 0))[:, None]
            shift, moves = shift + rise, moves + planted[..., None] * (missed(poses) - forgone - rise)
            poses = self._reach(Poses(target.rotations, target.joints + shift), moves)
        return poses

    def _legs(self, poses: Poses) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The thighs and the shins (T, F, 3), and the axes (T, F, 3) and the angles (T, F) of the knees' bends."""
        thighs = poses.joints[:, self.knees] - poses.joints[:, self.hips]
        shins = poses.joints[:, self.feet] - poses.joints[:, self.knees]
        return thighs, shins, *hinge(self.target.skeleton, poses, self.knees, thighs, shins)

    def _shift(self, poses: Poses, misses: Tensor, planted: Tensor) -> Tensor:
        """The move (T, 3) of the whole body that leaves the knees least to do, and every planted foot in reach."""
        thighs, shins, _, angles = self._legs(poses)
        legs = normalize(thighs + shins, dim=2)
        stiffness = legs[..., None] * legs[..., None, :] / (angles.square() + STIFF_KNEE**2)[..., None, None]
        costs = planted[..., None, None] * (stiffness + torch.eye(3))
        shift = torch.linalg.solve(costs.sum(1) + 0.1 * torch.eye(3), rotate(costs, misses).sum(1))
        wanted = thighs + shins + planted[..., None] * _limited(misses - shift[:, None])
        spare = 2 * thighs.norm(dim=2) * shins.norm(dim=2) * (1 - KEPT_SLACK) * (1 - angles.cos())
        excess = wanted.norm(dim=2) - ((thighs + shins).square().sum(2) + spare).sqrt()
        # Lowering the hips helps only a leg that points down.
        down = -normalize(wanted, dim=2)[..., 2]
        drops = planted * excess.clamp_min(0) * smoothstep(down, 0.2, 0.6) / down.clamp_min(0.2)
        return shift - pad(drops.amax(1, keepdim=True), (2, 0))

    def _reach(self, poses: Poses, moves: Tensor) -> Poses:
        """The poses with the legs turned so that the feet, turned as they are, make these moves (T, F, 3)."""
        thighs, shins, axes, angles = self._legs(poses)
        wanted, lengths = thighs + shins + moves, thighs.norm(dim=2) * shins.norm(dim=2)
        slack = 1 - angles.cos()
        needed = slack - (wanted.square().sum(2) - (thighs + shins).square().sum(2)) / (2 * lengths)
        least = KEPT_SLACK * slack + 1e-9
        needed = torch.where(needed > least, needed, least * (needed / least - 1).clamp_max(0).exp())
        changes = (1 - needed).clamp(-1, 1).acos() - angles.abs()
        changes = changes * (1 - (-(changes.abs() + angles.abs()) / SOFT_KNEE).exp())
        bends = vector_to_rotation(axes * changes[..., None])
        swings = rotation_between(thighs + rotate(bends, shins), wanted)
        rotations, subtrees = poses.rotations.clone(), self.target.skeleton.subtrees
        rotations[:, self.knees] = bends @ rotations[:, self.knees]
        legs, bones = (subtrees[self.hips] & ~subtrees[self.feet]).nonzero()
        rotations[:, bones] = swings[:, legs] @ rotations[:, bones]
        return self.target.posed(rotations, poses.joints[:, 0])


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


def _limited(moves: Tensor) -> Tensor:
    sizes = moves.norm(dim=-1, keepdim=True).clamp_min(MAX_SHIFT) / MAX_SHIFT
    return moves * (1 + (sizes - 1).tanh()) / sizes
