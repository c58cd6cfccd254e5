"""What passes work on: two characters on one stage, whose Z is up, whose floor is at zero and whose unit is a leg.

Passes are thousands of operations on small arrays, so they use NumPy, whose calls cost a fraction of PyTorch's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.extremes import extremes
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.floor import SURVEYED
from dilo_backend.transfer.passes.vectors import IDENTITY, cross, normalised

# A bone's outline is its furthest vertices in this many directions. A foot's is finer, and a finger's coarser.
DIRECTIONS, FOOT_DIRECTIONS, DETAIL_DIRECTIONS = 40, 300, 8
# A vertex is at a joint if no bone has this much of its weight.
BLENDED = 0.8
UP = IDENTITY[2]


@dataclass(frozen=True)
class Poses:
    """T poses on the stage: each bone's rotation (T, K, 3, 3) from the reference pose, and its joint (T, K, 3)."""

    rotations: np.ndarray
    joints: np.ndarray


@dataclass(frozen=True)
class Seen(Poses):
    """A source's poses, with where its mesh really has the vertices (T, 3, N) of its outline."""

    outline: np.ndarray

    @cached_property
    def floor(self) -> np.ndarray:
        """The height (T, 1) that the target stays above: that of the source's lowest point."""
        return self.outline[:, 2].min(1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Patch:
    """Some points (N, 3) of a rig's surface, with their skin weights (N, K)."""

    points: np.ndarray
    weights: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "Patch":
        return Patch(self.points[index], self.weights[index])

    def on(self, bones: np.ndarray) -> np.ndarray:
        """Mark the points (..., N) that mainly follow the marked bones (..., K)."""
        return bones[..., self.weights.argmax(1)]


@dataclass(frozen=True, eq=False)
class Actor:
    """A rig on the stage. In its surface's space, the stage has these `axes` (3, 3) and this `origin` (3,).

    Each clip moves a source's joints a little, so what is known of its skin is kept with the rig as it was `bound`.
    """

    rig: Rig
    bound: Rig
    axes: Tensor
    origin: Tensor

    @property
    def skeleton(self) -> Skeleton:
        return self.rig.skeleton

    @cached_property
    def joints(self) -> np.ndarray:
        """The joints (K, 3) in the reference pose, with the root at the origin."""
        return ((self.rig.reference_joints - self.rig.joints[0]) / self.rig.leg_length).numpy()

    @cached_property
    def reference(self) -> Poses:
        return Poses(np.tile(IDENTITY, (1, len(self.joints), 1, 1)), self.joints[None])

    @property
    def outline(self) -> Patch:
        return outline_of(self.bound)[1]

    @cached_property
    def standing(self) -> np.ndarray:
        """The outline (3, N) in the reference pose."""
        return Skinning(self, self.outline)(self.reference)[0]

    def seen(self, rotations: Tensor, joints: Tensor, frames: np.ndarray) -> Seen:
        """Return the poses of the mesh's frames (T, V, 3), given its bones' in the space of its surface."""
        vertices = frames.take(outline_of(self.bound)[0], 1).mT.astype(np.float32, order="C")
        surface, onto_stage = self.rig.surface, self.axes.numpy().T / self.rig.leg_length
        outline = onto_stage / surface.size @ (vertices - self.rig.to_world(self.origin)[:, None])
        return Seen((self.axes.T @ rotations).numpy(), (joints - self.origin).numpy() @ onto_stage.T, outline)

    def posed(self, rotations: np.ndarray, root: np.ndarray) -> Poses:
        """Return the poses with these rotations, bones of fixed length, and the root's joint at `root` (T, 3)."""
        joints = rotations.swapaxes(1, 2).reshape(3 * len(root), -1) @ self._links
        return Poses(rotations, joints.reshape(len(root), 3, -1).mT + root[:, None])

    def off_stage(self, points: np.ndarray) -> Tensor:
        return self.rig.leg_length * torch.from_numpy(points) @ self.axes.T + self.origin

    @cached_property
    def _links(self) -> np.ndarray:
        """The part (K * 3, K) of the way from the root to each joint that each bone turns."""
        parents = self.skeleton.parents
        steps = (parents == np.arange(len(parents))[:, None, None]) * (self.joints - self.joints[parents]).T
        return steps.reshape(-1, len(parents)) @ self.skeleton.subtrees


class Skinning:
    """Linear blend skinning of a patch on the stage, as one product."""

    def __init__(self, actor: Actor, patch: Patch) -> None:
        rig, self.bones = actor.rig, np.flatnonzero(patch.weights.any(0))
        offsets = patch.points.T - rig.joints.numpy()[self.bones, :, None]
        local = rig.rotations.numpy()[self.bones].mT @ offsets / rig.leg_length
        self.weights = patch.weights.T[self.bones]
        self.offsets = (self.weights[:, None] * local).reshape(3 * len(self.bones), len(patch.points))

    def __call__(self, poses: Poses) -> np.ndarray:
        """Return the posed points (T, 3, N)."""
        rows = 3 * len(poses.joints)
        turns, joints = (each[:, self.bones].swapaxes(1, 2) for each in (poses.rotations, poses.joints))
        points = turns.reshape(rows, -1) @ self.offsets + joints.reshape(rows, -1) @ self.weights
        return points.reshape(len(turns), 3, -1)


def on_stage(rig: Rig, bound: Rig, axes: Tensor, root: Tensor, up_to_floor: float) -> Actor:
    """Return the actor whose stage has its origin on the floor, at a height in the mesh's units, under `root` (3,)."""
    level = (up_to_floor - float(torch.from_numpy(rig.surface.centre) @ axes[:, 2])) / rig.surface.size
    return Actor(rig, bound, axes, root + (level - root @ axes[:, 2]) * axes[:, 2])


@once
def outline_of(rig: Rig) -> tuple[np.ndarray, Patch]:
    """Return the vertices that can touch the floor: their indices, and their patch."""
    skeleton, mesh, clusters = rig.skeleton, rig.surface.mesh, rig.surface.clusters
    counted = np.flatnonzero(rig.meets_floor)
    counted = counted[:: len(counted) // SURVEYED + 1]
    labels = clusters.labels[clusters.twin]
    owners = rig.weights[:, :-1].argmax(1)[labels[counted]]
    counts = np.select([skeleton.in_foot, skeleton.is_detail], [FOOT_DIRECTIONS, DETAIL_DIRECTIONS], DIRECTIONS)[owners]
    # The skin of a knee stands out only once that bends, so it has extremes of its own.
    is_blended = (rig.weights.max(1) < BLENDED)[labels[counted]] & ~(skeleton.in_arm | skeleton.in_foot)[owners]
    groups = 2 * owners + (is_blended & skeleton.in_limb[owners])
    kinds = ((counted[counts == count], groups[counts == count], count) for count in np.unique(counts))
    chosen = np.concatenate([some[extremes(mesh.vertices[some], bones, count)] for some, bones, count in kinds])
    points, weights = rig.surface.normalised(mesh.vertices[chosen]), rig.weights[labels[chosen], :-1]
    return chosen, Patch(points.astype(np.float32), weights / weights.sum(1, keepdims=True))


def hinge(
    skeleton: Skeleton, poses: Poses, bones: np.ndarray, upper: np.ndarray, lower: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the axes (T, B, 3) and the angles (T, B) by which knees or elbows bend, between vectors (T, B, 3).

    An angle is positive the way that the skeleton's limits allow most, which is how a straight joint bends.
    """
    upper, lower = normalised(upper), normalised(lower)
    bent, usual = cross(upper, lower), np.matvec(poses.rotations[:, bones], _usual_axes(skeleton)[bones])
    axes = normalised(bent * np.tanh(10 * np.vecdot(bent, usual))[..., None] + 0.3 * usual)
    return axes, np.arctan2(np.vecdot(bent, axes), np.vecdot(upper, lower))


@once
def _usual_axes(skeleton: Skeleton) -> np.ndarray:
    middles = skeleton.column("limits").sum(1) * skeleton.mirrors
    return np.sign(middles, dtype=np.float32) * IDENTITY[np.abs(middles).argmax(1)]
