"""Arms as chains of three rigid segments, for inverse kinematics: upper arm, forearm and hand."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.rotations import rotate, vector_to_rotation
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.transfer.passes.stage import Actor, Poses, hinge

# An arm has seven angles: a rotation vector at the shoulder, the elbow's bend, and a rotation vector at the wrist.
ELBOW = 3
# Which of the angles move each segment.
MOVES = torch.arange(7) < torch.tensor([[ELBOW], [ELBOW + 1], [7]])


def arm_bones(skeleton: Skeleton) -> np.ndarray:
    """Return the first three bones (A, 3) of each arm that has so many."""
    uppers = skeleton.limbs("arm")
    bones = np.stack([uppers, skeleton.ends[uppers], skeleton.ends[skeleton.ends[uppers]]], 1)
    return bones[(bones >= 0).all(1)]


def segments_of(skeleton: Skeleton, bones: np.ndarray) -> np.ndarray:
    """Mark the bones (A, 3, K) that make up each segment."""
    below = skeleton.subtrees[bones]
    below[:, :2] &= ~below[:, 1:]
    return below


class ArmChains:
    """T poses of A arms, each of three `bones` (A, 3), that are turned away from `poses` by `angles` (T, A, 7).

    Rates are measured in a `unit` of length.
    """

    def __init__(self, actor: Actor, poses: Poses, bones: np.ndarray, unit: float) -> None:
        self.actor, self.poses, self.bones, self.unit = actor, poses, bones, unit
        self.starts = poses.joints[:, bones]
        self.links = self.starts.diff(dim=2)
        self.hinges, self.bends = hinge(actor.skeleton, poses, bones[:, 1], *self.links.unbind(2))
        self.turn_to(torch.zeros(*self.bends.shape, 7))

    def turn_to(self, angles: Tensor) -> None:
        """Set the `angles`, and with them the segments' `turns` (T, A, 3, 3, 3) and `joints` (T, A, 3, 3)."""
        vectors = torch.stack([angles[..., :ELBOW], angles[..., ELBOW, None] * self.hinges, angles[..., -3:]])
        upper, elbow, wrist = vector_to_rotation(vectors)
        lower = upper @ elbow
        self.angles, self.turns = angles, torch.stack([upper, lower, lower @ wrist], 2)
        self.joints = torch.cat([self.starts[:, :, :1], rotate(self.turns[:, :, :2], self.links)], 2).cumsum(2)
        # The columns are the axes that the angles turn about.
        self.axes = torch.cat([torch.eye(3).expand_as(upper), upper @ self.hinges[..., None], lower], 3)
        pivots = self.joints[:, :, [0, 0, 0, 1, 2, 2, 2]].mT
        self._twists = torch.cat([self.axes, torch.linalg.cross(pivots, self.axes, dim=2)], 2) / self.unit

    def moved(self, points: Tensor) -> Tensor:
        """Return where the segments take their points (T, A, 3, N, 3) of the first poses."""
        return (points - self.starts[..., None, :]) @ self.turns.mT + self.joints[..., None, :]

    def rates(self, points: Tensor, directions: Tensor) -> Tensor:
        """Return how fast (T, A, 3, N, 7) each angle moves the segments' points (T, A, 3, N, 3) in some directions."""
        points, directions = torch.broadcast_tensors(points, directions)
        wrenches = torch.cat([torch.linalg.cross(points, directions), directions], 4)
        return (wrenches.flatten(2, 3) @ self._twists).unflatten(2, (3, -1)) * MOVES[:, None]

    def posed(self) -> Poses:
        rotations = self.poses.rotations.clone()
        arms, segments, bones = segments_of(self.actor.skeleton, self.bones).nonzero()
        rotations[:, bones] = self.turns[:, arms, segments] @ rotations[:, bones]
        return self.actor.posed(rotations, self.poses.joints[:, 0])
