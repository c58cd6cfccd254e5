"""What a user says of a rig: landmarks that it shares with another, and where its joints are."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.sampling import Samples
from dilo_backend.model.rigged.canonical import aimed, tails
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.looks import Looks
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.registration.rig.weights import near_bones

# What a landmark on the wrong limb costs an orientation's score; and the distance over which one sets the weights.
LANDMARK_COST, LANDMARK_REACH = 12.0, 0.025
# A joint that the user has moved this far, on a surface of area one, was wrong, and so were the weights around it.
MOVED = 0.06


@dataclass(frozen=True)
class Landmarks:
    """Points (L, 3) of a surface with their normals, and the skin weights (L, K + 1) that the other mesh has there."""

    points: np.ndarray
    normals: np.ndarray
    weights: np.ndarray

    @staticmethod
    def on(surface: Surface, reference: Rig) -> "Landmarks":
        points, clusters = surface.normalised(surface.mesh.vertices[surface.mesh.landmarks]), reference.surface.clusters
        weights = reference.weights[clusters.labels[clusters.twin[reference.surface.mesh.landmarks]]]
        return Landmarks(points, surface.normals[closest(points, surface.points)[1]], weights)

    def cost(self, skeleton: Skeleton, looks: Looks) -> Tensor:
        """Return how many landmarks (B,) each look puts on another limb than they belong to, times their cost."""
        limbs = np.pad(skeleton.subtrees[skeleton.limbs()], ((0, 0), (0, 1)))
        groups = torch.from_numpy(np.vstack([limbs, ~limbs.any(0)]).T).float()
        points, normals = (
            torch.from_numpy(each).float().expand(len(looks.flags), -1, -1) for each in (self.points, self.normals)
        )
        agreement = (looks.skin(points, normals) @ groups * (torch.from_numpy(self.weights) @ groups)).sum(2)
        return LANDMARK_COST * (1 - agreement).sum(1)

    def imposed(self, samples: Samples, found: np.ndarray) -> np.ndarray:
        distances, nearest = closest(samples.points, self.points)
        share = np.exp(-np.square(distances / LANDMARK_REACH))[:, None]
        return (1 - share) * found + share * self.weights[nearest]


def with_given_joints(
    skeleton: Skeleton, surface: Surface, joints: Tensor, rotations: Tensor, samples: Samples, found: np.ndarray
) -> tuple[Tensor, Tensor, np.ndarray]:
    """Put joints where the user has them. Fingers go along with their hand, and weights follow what was moved far."""
    shifts = torch.zeros_like(joints)
    for name, place in surface.mesh.hints.joints.items():
        shifts[skeleton.index(name)] = (
            torch.from_numpy(surface.normalised(place)).float() - joints[skeleton.index(name)]
        )
    for bone in np.flatnonzero(skeleton.is_detail):
        shifts[bone] = shifts[bone] if shifts[bone].any() else shifts[skeleton.parents[bone]]
    joints, moved = joints + shifts, overruled(skeleton, shifts)
    rotations = aimed(skeleton, joints, rotations, net_share=0)
    near = near_bones(samples.points, skeleton, joints.numpy(), tails(skeleton, joints, rotations).numpy())
    share = np.maximum(near[:, :-1] @ moved, found[:, :-1] @ moved)[:, None] * (1 - found[:, -1:])
    return joints, rotations, (1 - share) * found + share * near


def overruled(skeleton: Skeleton, shifts: Tensor) -> np.ndarray:
    """Return how far (K,), up to 1, each bone's weights are wrong if the user has its joints `shifts` (K, 3) away."""
    ends = np.where(skeleton.ends < 0, np.arange(len(skeleton)), skeleton.ends)
    return (shifts.norm(dim=1).maximum(shifts[ends].norm(dim=1)) / MOVED).clamp_max(1).square().numpy()
