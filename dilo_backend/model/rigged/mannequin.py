"""A skinned mesh in the reference pose that can take any character's proportions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.bones.skinning import bone_matrices, linear_blend_skinning, posed_joints
from dilo_backend.geometry.rotations import compose, rotate, rotation_between
from dilo_backend.model.rigged.skeleton import Skeleton

# A bone's box leaves out this share of its points at each end, such as a feather or a spike.
BOX_QUANTILE = 0.04
# A bone is no more than this many times thicker or thinner than its length would make it.
MAX_GIRTH = 4.0


@dataclass(frozen=True)
class Build:
    """A character's proportions in the reference pose: its joints (K, 3), and the half sizes of its bones' boxes."""

    joints: Tensor
    radii: Tensor


def boxes(offsets: Tensor, owners: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the centres and half sizes (K, 3) of the boxes around each bone's offsets (P, 3), or zeros."""
    ends = offsets.new_tensor([BOX_QUANTILE, 1 - BOX_QUANTILE])
    own = (offsets[owners == bone] for bone in range(count))
    low, high = torch.stack([each.quantile(ends, 0) if len(each) else ends.new_zeros(2, 3) for each in own], 1)
    return (low + high) / 2, (high - low) / 2 / (1 - 2 * BOX_QUANTILE)


def reposed(skeleton: Skeleton, joints: Tensor, linear: Tensor) -> Tensor:
    """Return where joints (..., K, 3) go when each bone is turned by its matrix (..., K, 3, 3). The root stays."""
    parents, below = (
        torch.as_tensor(each, device=joints.device) for each in (skeleton.parents.clip(0), skeleton.subtrees)
    )
    return posed_joints(joints, linear, parents, below.to(joints))


@dataclass(frozen=True)
class Mannequin:
    """Vertices (V, 3) with skin weights (V, K), and the build that they have."""

    vertices: Tensor
    weights: Tensor
    build: Build

    def posed(self, skeleton: Skeleton, rotations: Tensor, points: slice = slice(None)) -> Tensor:
        """Return the vertices (T, V, 3), or some `points`, for the bones' rotations (T, K, 3, 3)."""
        joints = self.build.joints
        matrices = bone_matrices(rotations, joints, reposed(skeleton, joints, rotations))
        return linear_blend_skinning(self.vertices[points], self.weights[points], matrices)

    def rebuilt(self, skeleton: Skeleton, build: Build) -> "Mannequin":
        """Return it with another build's joints, and with each bone about as thick as that build's."""
        own, parents = self.build, skeleton.parents
        growth = (build.joints - build.joints[0]).norm() / (own.joints - own.joints[0]).norm()
        scales = torch.where((build.radii > 0) & (own.radii > 0), build.radii / own.radii / growth, torch.nan)
        scales = growth * scales.clamp(1 / MAX_GIRTH, MAX_GIRTH)
        swings, joints = torch.eye(3).to(scales).repeat(len(skeleton), 1, 1), build.joints.clone()
        for bone, parent in enumerate(parents):
            inherited = scales[parent] if bone else growth
            scales[bone] = inherited if skeleton.is_detail[bone] else scales[bone].where(scales[bone] > 0, inherited)
            if skeleton.is_detail[bone]:
                joints[bone] = joints[parent] + scales[parent] * (own.joints[bone] - own.joints[parent])
            elif (end := skeleton.ends[bone]) >= 0:
                before, after = (each.joints[end] - each.joints[bone] for each in (own, build))
                scales[bone, np.abs(skeleton.directions[bone]).argmax()] = after.norm() / before.norm()
                swings[bone] = rotation_between(scales[bone] * before, after)
        matrices = bone_matrices(compose(swings, torch.diag_embed(scales)), own.joints, joints)
        vertices = linear_blend_skinning(self.vertices, self.weights, matrices)
        return Mannequin(vertices, self.weights, Build(joints, scales * own.radii))


def unposed(
    points: Tensor, weights: Tensor, joints: Tensor, rotations: Tensor, reference: Tensor
) -> tuple[Tensor, Tensor]:
    """Return points (P, 3) in the reference pose, and the blended matrices (P, 3, 3) that take them from there.

    Their bones have turned by `rotations` (K, 3, 3), from the `reference` joints to `joints`. Skinning is inverted,
    and not run backwards, so that the given pose comes out again exactly.
    """
    blend = (weights @ bone_matrices(rotations, reference, joints).flatten(1)).unflatten(1, (3, 4))
    return rotate(blend[..., :3].inverse(), points - blend[..., 3]), blend[..., :3]
