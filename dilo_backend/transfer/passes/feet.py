"""Keep planted feet planted on legs of other proportions."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dilo_backend.geometry.rotations import rotate, rotation_between, vector_to_rotation
from dilo_backend.transfer.passes.stage import Actor, Poses

# In leg lengths: the depth of what bears the weight, and the height of a foot that is clearly lifted.
CONTACT_DEPTH, LIFTED = 0.02, 0.15
# In leg lengths. Beyond this a leg would visibly bend, and a little sliding is the lesser evil.
MAX_SHIFT = 0.08
# A knee this near to straight, as a share of the leg, gives less and less, so that it does not pop.
SOFT_REACH = 0.01


class Feet:
    """A foot near the floor goes where the source's is, at the offset between their stances, by two-bone IK.

    So it rests whenever the source's rests, and no frame depends on another.
    """

    def __init__(self, source: Actor, target: Actor) -> None:
        self.source, self.target, skeleton = source, target, target.skeleton
        feet = [
            foot
            for foot in np.flatnonzero(skeleton.column("foot")).tolist()
            if all(each.rig.has_skin[foot] for each in (source, target))
        ]
        self.feet = torch.tensor(feet, dtype=torch.long)
        self.hips = [int(next(leg for leg in skeleton.limbs() if skeleton.subtrees[leg, foot])) for foot in feet]
        self.soles = [
            torch.cat([_sole(each, foot) for foot in feet]) if feet else torch.zeros(0, 3) for each in (source, target)
        ]

    def __call__(self, source: Poses, target: Poses) -> Poses:
        if not len(self.feet):
            return target
        bones = self.feet.repeat_interleave(2)
        own, theirs = (
            self.target.carried(target, bones, self.soles[1]),
            self.source.carried(source, bones, self.soles[0]),
        )
        lefts = target.rotations[:, bones, :2, 0]  # A foot's left stays level as it rolls from heel to toe.
        across, along, _ = (self.soles[1] - self.soles[0]).T[..., None]
        offsets = pad(across * lefts + along * lefts.flip(2) * torch.tensor([-1, 1]), (0, 1))
        heights = theirs[..., 2].unflatten(1, (-1, 2))
        contact = (-heights / CONTACT_DEPTH).softmax(2)
        misses = (contact[..., None] * (theirs + offsets - own).unflatten(1, (-1, 2, 3)[:2])).sum(2)
        sole_down = (2 * target.rotations[:, self.feet, 2, 2] + 0.5).clamp(0, 1)
        grounded = ((-((contact * heights).sum(2).clamp_min(0) / LIFTED).square()).exp() * sole_down)[..., None]
        # The whole body takes what the feet agree on, and the legs the rest.
        shared = (grounded * misses).sum(1) / (grounded.sum(1) + 0.02)
        misses = misses - shared[:, None]
        misses = grounded * misses / (1 + (misses.norm(dim=2, keepdim=True) / MAX_SHIFT) ** 4) ** 0.25
        rotations = target.rotations.clone()
        for hip, foot, miss in zip(self.hips, self.feet.tolist(), misses.unbind(1), strict=True):
            self._reach(target, rotations, hip, foot, miss)
        return self.target.posed(rotations, target.joints[:, 0] + shared)

    def _reach(self, poses: Poses, rotations: Tensor, hip: int, foot: int, miss: Tensor) -> None:
        """Turn a leg's `rotations` so that its foot, turned as it is, moves by `miss` (T, 3)."""
        skeleton = self.target.skeleton
        knee = int(skeleton.parents[foot])
        thigh, shin = (poses.joints[:, end] - poses.joints[:, start] for start, end in ((hip, knee), (knee, foot)))
        wanted, lengths = thigh + shin + miss, thigh.norm(dim=1) * shin.norm(dim=1)
        way = np.sign(np.sum(skeleton.column("limits")[knee, :, 0]))
        bent = torch.linalg.cross(thigh, shin) / lengths[:, None]
        axis = normalize(bent + 0.2 * way * poses.rotations[:, knee, :, 0], dim=1)
        angle = torch.atan2((bent * axis).sum(1), (thigh * shin).sum(1) / lengths)
        slack = 1 - angle.cos() - (wanted.square().sum(1) - (thigh + shin).square().sum(1)) / (2 * lengths)
        floor = (1 - angle.cos()).clamp_max(SOFT_REACH) + 1e-9
        slack = torch.where(slack > floor, slack, floor * (slack / floor - 1).clamp_max(0).exp())
        bend = vector_to_rotation(axis * ((1 - slack).clamp(-1, 1).acos() - angle.abs())[:, None])
        swing = rotation_between(thigh + rotate(bend, shin), wanted)
        rotations[:, knee] = bend @ rotations[:, knee]
        leg = skeleton.subtrees[hip] & ~skeleton.subtrees[foot]
        rotations[:, leg] = swing[:, None] @ rotations[:, leg]


def _sole(actor: Actor, foot: int) -> Tensor:
    """The heel and the ball (2, 3) of a foot, in the reference pose."""
    points = actor.points[actor.skeleton.subtrees[foot][actor.rig.probes.weights.argmax(1)]]
    (x, back, floor), (other_x, front, _) = points.quantile(torch.tensor([0.02, 0.98]), 0)
    return torch.stack([torch.stack([(x + other_x) / 2, back.lerp(front, share), floor]) for share in (0.9, 0.25)])
