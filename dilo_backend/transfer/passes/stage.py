"""What passes work on: two characters on one stage, whose Z is up, whose floor is at zero and whose unit is a leg."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from dilo_backend.geometry.rotations import rotate
from dilo_backend.geometry.skinning import bone_matrices, linear_blend_skinning
from dilo_backend.model.mannequin import reposed
from dilo_backend.model.skeleton import Skeleton
from dilo_backend.registration.rig.rig import Rig


@dataclass(frozen=True)
class Poses:
    """T poses on the stage: each bone's rotation (T, K, 3, 3) from the reference pose, and its joint (T, K, 3)."""

    rotations: Tensor
    joints: Tensor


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
    def points(self) -> Tensor:
        """The probes (P, 3) in the reference pose, with the root at the origin."""
        return (self.rig.reference_probes[0] - self.rig.joints[0]) / self.rig.leg_length

    def posed(self, rotations: Tensor, root: Tensor) -> Poses:
        """Return the poses with these rotations, bones of fixed length, and the root's joint at `root` (T, 3)."""
        return Poses(rotations, reposed(self.skeleton, self.joints, rotations) + root[:, None])

    def carried(self, poses: Poses, bones: Tensor, points: Tensor) -> Tensor:
        """Return where (T, N, 3) some bones (N,) take a point (N, 3) of the reference pose each."""
        return poses.joints[:, bones] + rotate(poses.rotations[:, bones], points - self.joints[bones])

    def skin(self, poses: Poses, probes: Tensor | slice = slice(None)) -> Tensor:
        """Return the posed probes (T, P, 3), or some of them."""
        matrices = bone_matrices(poses.rotations, self.joints, poses.joints)
        return linear_blend_skinning(self.points[probes], self.rig.probes.weights[probes], matrices)

    def onto_stage(self, points: Tensor) -> Tensor:
        return (points - self.origin) @ self.axes / self.rig.leg_length

    def off_stage(self, points: Tensor) -> Tensor:
        return self.rig.leg_length * points @ self.axes.T + self.origin


def on_stage(rig: Rig, axes: Tensor, root: Tensor, up_to_floor: float) -> Actor:
    """Return the actor whose stage has its origin on the floor, at a height in the mesh's units, under `root` (3,)."""
    level = (up_to_floor - float(torch.from_numpy(rig.surface.centre) @ axes[:, 2])) / rig.surface.size
    return Actor(rig, axes, root + (level - root @ axes[:, 2]) * axes[:, 2])
