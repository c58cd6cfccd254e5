"""Arms as chains of three rigid segments, for inverse kinematics: upper arm, forearm and hand."""

import numpy as np

from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.transfer.passes.stage import Actor, Poses, hinge
from dilo_backend.transfer.passes.vectors import IDENTITY, cross_matrices, homogeneous, rotations_by

# An arm has seven angles: a rotation vector at the shoulder, the elbow's bend, and a rotation vector at the wrist.
ELBOW = 3
SEGMENTS, HAND = np.arange(3), 2
# Which of the angles (7, 3) move each segment.
MOVES = (np.arange(7)[:, None] < (ELBOW, ELBOW + 1, 7)).astype(np.float32)


def segments_of(skeleton: Skeleton, bones: np.ndarray) -> np.ndarray:
    """Mark the bones (A, 3, K) that make up each segment."""
    below = skeleton.subtrees[bones]
    below[:, :2] &= ~below[:, 1:]
    return below


def held(points: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Return points (T, A, 3, N) as `ArmChains.moved` takes them (T, A, 12, N), given the segment (N,) of each."""
    return (homogeneous(points)[:, :, None] * IDENTITY.take(segments, 1)[:, None]).reshape(*points.shape[:2], 12, -1)


class ArmChains:
    """T poses of A arms, each of three `bones` (A, 3), that are turned away from `poses` step by step.

    Each segment has made a rigid motion, `moves` (T, A, 3, 4, 4), and each elbow has one of the `bends` (T, A).
    """

    def __init__(self, actor: Actor, poses: Poses, bones: np.ndarray, unit: float) -> None:
        self.actor, self.poses, self.bones = actor, poses, bones
        self.joints = poses.joints[:, bones] / unit
        links = np.diff(self.joints, axis=2)
        hinges, self.bends = hinge(actor.skeleton, poses, bones[:, 1], links[:, :, 0], links[:, :, 1])
        self.moves = np.tile(np.eye(4, dtype=np.float32), (*self.bends.shape, 3, 1, 1))
        self._step = self.moves.copy()
        # From the angles to the three joints' rotation vectors, and from each of those to its twist about the origin.
        self.axes = np.zeros((*self.bends.shape, 9, 7), np.float32)
        self.axes[..., :3, :3], self.axes[..., 3:6, ELBOW], self.axes[..., 6:, 4:] = IDENTITY, hinges, IDENTITY
        self._twists = np.tile(np.eye(3, 6, dtype=np.float32), (*self.bends.shape, 3, 1))

    def turn_by(self, angles: np.ndarray) -> None:
        """Turn the arms further, by angles (T, A, 7) about the axes that they have now."""
        step, turns = self._step, rotations_by(np.matvec(self.axes, angles).reshape(self.joints.shape))
        step[..., :3, :3], step[..., :3, 3] = turns, self.joints - np.matvec(turns, self.joints)
        for segment in SEGMENTS[1:]:
            step[:, :, segment] = step[:, :, segment - 1] @ step[:, :, segment]
        self.moves, self.bends = step @ self.moves, self.bends + angles[..., ELBOW]
        self.joints = np.matvec(step[..., :3, :3], self.joints) + step[..., :3, 3]
        self.axes[..., 3:6, ELBOW] = np.matvec(turns[:, :, 0], self.axes[..., 3:6, ELBOW])

    def moved(self, points: np.ndarray) -> np.ndarray:
        """Return where (T, A, 4, N) the segments take points that they have `held` since the start. A one follows."""
        return self.moves.swapaxes(2, 3).reshape(*self.bends.shape, 4, 12) @ points

    def rates(self, points: np.ndarray, directions: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """Return how fast (T, A, 7, N) each angle moves points (T, A, 3, N) of some segments (N,) in directions."""
        self._twists[..., 3:] = cross_matrices(-self.joints).reshape(*self.bends.shape, 9, 3)
        after, before = [1, 2, 0], [2, 0, 1]
        torques = points.take(after, 2) * directions.take(before, 2)
        torques -= points.take(before, 2) * directions.take(after, 2)
        return self.axes.mT @ self._twists @ np.concatenate([torques, directions], 2) * MOVES.take(segments, 1)

    def posed(self) -> Poses:
        rotations = self.poses.rotations.copy()
        arms, segments, bones = segments_of(self.actor.skeleton, self.bones).nonzero()
        rotations[:, bones] = self.moves[:, arms, segments, :3, :3] @ rotations[:, bones]
        return self.actor.posed(rotations, self.poses.joints[:, 0])
