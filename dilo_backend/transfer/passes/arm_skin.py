"""The few points that stand for a character's arms, and how near to its body they are."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.transfer.passes.arm_chains import segments_of
from dilo_backend.transfer.passes.body import body_of
from dilo_backend.transfer.passes.stage import Actor, Patch, Poses

# For each segment: the points that meet the body, and those that meet the floor.
POINTS, FLOOR_POINTS = 14, 48
# In arm lengths from the wrist. What lies further is a weapon, which would lever the arm about.
HAND_REACH = 0.7
# As a share of the height. Distances that differ by less are blended, so nothing jumps to another nearest point.
BLEND = 0.012
HAND = 2


@dataclass(frozen=True)
class Nearness:
    """The signed `distances` (T, A, 3, N) of the arms' points from the body, which grow along `normals` (..., 3).

    `by_bone` (T, B, A, N) and `bone_normals` (..., 3) say the same of the hands and each of the body's bones.
    Distances are shares of the height.
    """

    distances: Tensor
    normals: Tensor
    by_bone: Tensor
    bone_normals: Tensor


class ArmSkin:
    """Points on each segment of the arms with these `bones` (A, 3): of their `skin`, and of their `outline`."""

    def __init__(self, actor: Actor, bones: np.ndarray) -> None:
        self.actor, self.body, self.shape = actor, body_of(actor.rig), (len(bones), 3, -1)
        segments, probes, joints = segments_of(actor.skeleton, bones), actor.probes, actor.joints[bones]
        self.height = float(np.ptp(actor.outline.points[:, 2].numpy()))
        self.length = float(joints.diff(dim=1).norm(dim=2).sum(1).mean())
        shoulder, elbow, wrist = (probes.points - joints[:, :, None]).norm(dim=3).unbind(1)
        # The half of an upper arm that is joined to the body cannot leave it.
        usable = torch.stack([elbow < shoulder, elbow.isfinite(), wrist < HAND_REACH * self.length], 1)
        self.skin = _spread(probes, probes.on(segments) & usable, POINTS, joints, bones)
        self.outline = _spread(actor.outline, actor.outline.on(segments), FLOOR_POINTS, joints, bones)

    def points(self, poses: Poses, patch: Patch) -> Tensor:
        """Return the posed points (T, A, 3, N, 3) of the skin or the outline."""
        return self.actor.skin(poses, patch).unflatten(1, self.shape)

    def nearness(self, poses: Poses, points: Tensor) -> Nearness:
        distances, gradients = self.body(poses, points.flatten(1, 3))
        distances = distances / self.height
        shares = softmin(distances, 1)
        return Nearness(
            (shares * distances).sum(1).unflatten(1, self.shape),
            (shares[:, :, None] * gradients).sum(1).mT.unflatten(1, self.shape),
            distances.unflatten(2, self.shape)[:, :, :, HAND],
            gradients.mT.unflatten(2, self.shape)[:, :, :, HAND],
        )


def softmin(distances: Tensor, dim: int) -> Tensor:
    """Return shares that sum to one along a dimension, and favour the least distances."""
    # The limit keeps out subnormal numbers, which are slow.
    shares = ((distances.amin(dim, keepdim=True) - distances) / BLEND).clamp_min(-20).exp()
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
