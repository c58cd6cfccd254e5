"""What passes work on: two characters on one stage, whose Z is up, whose floor is at zero and whose unit is a leg."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.geometry.bones.skinning import bone_matrices, linear_blend_skinning
from dilo_backend.geometry.extremes import extremes
from dilo_backend.geometry.rotations import rotate
from dilo_backend.model.rigged.mannequin import reposed, unposed
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.floor import SURVEYED

# A bone's outline is its furthest vertices in this many directions. A foot's is finer, and a finger's coarser.
DIRECTIONS, FOOT_DIRECTIONS, DETAIL_DIRECTIONS = 40, 300, 8
UP = torch.tensor([0.0, 0, 1])


@dataclass(frozen=True)
class Poses:
    """T poses on the stage: each bone's rotation (T, K, 3, 3) from the reference pose, and its joint (T, K, 3)."""

    rotations: Tensor
    joints: Tensor


@dataclass(frozen=True)
class Seen(Poses):
    """A source's poses, with where its mesh really has the vertices (T, N, 3) of its outline."""

    outline: Tensor


@dataclass(frozen=True, eq=False)
class Patch:
    """Some points (N, 3) of a skin in the reference pose, with their skin weights (N, K)."""

    points: Tensor
    weights: Tensor

    def __getitem__(self, index: Tensor) -> "Patch":
        return Patch(self.points[index], self.weights[index])

    def on(self, bones: np.ndarray) -> Tensor:
        """Mark the points (..., N) that mainly follow the marked bones (..., K)."""
        return torch.from_numpy(bones)[..., self.weights.argmax(1)]


@dataclass(frozen=True, eq=False)
class Actor:
    """A rig on the stage. In its surface's space, the stage has these `axes` (3, 3) and this `origin` (3,)."""

    rig: Rig
    axes: Tensor
    origin: Tensor

    @property
    def skeleton(self) -> Skeleton:
        return self.rig.skeleton

    @cached_property
    def joints(self) -> Tensor:
        """The joints (K, 3) in the reference pose, with the root at the origin."""
        return (self.rig.reference_joints - self.rig.joints[0]) / self.rig.leg_length

    @cached_property
    def outline(self) -> Patch:
        """The vertices that can touch the floor."""
        return _outline(self.rig)[1]

    @cached_property
    def probes(self) -> Patch:
        return Patch((self.rig.reference_probes[0] - self.rig.joints[0]) / self.rig.leg_length, self.rig.probes.weights)

    def seen(self, rotations: Tensor, joints: Tensor, frames: np.ndarray) -> Seen:
        """Return the poses of the mesh's frames (T, V, 3), given its bones' in the space of its surface."""
        outline = torch.from_numpy(self.rig.surface.normalised(frames[:, _outline(self.rig)[0]])).float()
        return Seen(self.axes.T @ rotations, self.onto_stage(joints), self.onto_stage(outline))

    def posed(self, rotations: Tensor, root: Tensor) -> Poses:
        """Return the poses with these rotations, bones of fixed length, and the root's joint at `root` (T, 3)."""
        return Poses(rotations, reposed(self.skeleton, self.joints, rotations) + root[:, None])

    def skin(self, poses: Poses, patch: Patch) -> Tensor:
        """Return the posed points (T, N, 3) of a patch."""
        matrices = bone_matrices(poses.rotations, self.joints, poses.joints)
        return linear_blend_skinning(patch.points, patch.weights, matrices)

    def onto_stage(self, points: Tensor) -> Tensor:
        return (points - self.origin) @ self.axes / self.rig.leg_length

    def off_stage(self, points: Tensor) -> Tensor:
        return self.rig.leg_length * points @ self.axes.T + self.origin


def on_stage(rig: Rig, axes: Tensor, root: Tensor, up_to_floor: float) -> Actor:
    """Return the actor whose stage has its origin on the floor, at a height in the mesh's units, under `root` (3,)."""
    level = (up_to_floor - float(torch.from_numpy(rig.surface.centre) @ axes[:, 2])) / rig.surface.size
    return Actor(rig, axes, root + (level - root @ axes[:, 2]) * axes[:, 2])


@once
def _outline(rig: Rig) -> tuple[np.ndarray, Patch]:
    """The outline's vertices by their indices, and in the reference pose."""
    skeleton, mesh, clusters = rig.skeleton, rig.surface.mesh, rig.surface.clusters
    counted = np.flatnonzero(mesh.used & ~rig.is_scenery)
    counted = counted[:: len(counted) // SURVEYED + 1]
    labels = clusters.labels[clusters.twin]
    owners = rig.weights[:, :-1].argmax(1)[labels[counted]]
    counts = np.select([skeleton.in_foot, skeleton.is_detail], [FOOT_DIRECTIONS, DETAIL_DIRECTIONS], DIRECTIONS)[owners]
    kinds = ((counted[counts == count], owners[counts == count], count) for count in np.unique(counts))
    chosen = np.concatenate([some[extremes(mesh.vertices[some], bones, count)] for some, bones, count in kinds])
    return chosen, patch_of(rig, rig.surface.normalised(mesh.vertices[chosen]), rig.weights[labels[chosen]])[0]


def patch_of(rig: Rig, points: np.ndarray, weights: np.ndarray) -> tuple[Patch, Tensor]:
    """Return the patch of a surface's points (N, 3) with weights (N, K + 1), and what poses it (N, 3, 3)."""
    skin = normalize(torch.from_numpy(weights[:, :-1]).float(), 1)
    reference, linear = unposed(torch.from_numpy(points).float(), skin, rig.joints, rig.rotations, rig.reference_joints)
    return Patch((reference - rig.joints[0]) / rig.leg_length, skin), linear


def smoothstep(values: Tensor, zero: float, one: float) -> Tensor:
    """Return a smooth step between two values, in either order, that is exactly 0 and 1 beyond them."""
    share = ((values - zero) / (one - zero)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def hinge(skeleton: Skeleton, poses: Poses, bones: np.ndarray, upper: Tensor, lower: Tensor) -> tuple[Tensor, Tensor]:
    """Return the axes (T, B, 3) and the angles (T, B) by which knees or elbows bend, between vectors (T, B, 3).

    An angle is positive the way that the skeleton's limits allow most, which is how a straight joint bends.
    """
    middles = skeleton.column("limits")[bones].sum(1) * skeleton.mirrors[bones]
    usual = torch.from_numpy(np.sign(middles) * np.eye(3)[np.abs(middles).argmax(1)]).float()
    upper, lower = normalize(upper, dim=2), normalize(lower, dim=2)
    bent = torch.linalg.cross(upper, lower)
    usual = rotate(poses.rotations[:, bones], usual)
    axes = normalize(bent * (10 * (bent * usual).sum(2, keepdim=True)).tanh() + 0.3 * usual, dim=2)
    return axes, torch.atan2((bent * axes).sum(2), (upper * lower).sum(2))
