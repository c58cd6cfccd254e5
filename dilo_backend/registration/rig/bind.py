"""Bind a mesh to a model's skeleton: the network finds the bones, and the mesh's own geometry sharpens them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.sampling import Samples
from dilo_backend.model.binding_network import BALANCE, WHOLE
from dilo_backend.model.canonical import aimed, tails
from dilo_backend.model.rigging import Rigging
from dilo_backend.model.skeleton import Skeleton
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.confidence import Confidence, confidence
from dilo_backend.registration.rig.hands import with_hands
from dilo_backend.registration.rig.looks import MIRROR, Looks, consensus, drawn, look_at
from dilo_backend.registration.rig.orientation import orientation
from dilo_backend.registration.rig.posture import floor_axes, standing
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.registration.rig.weights import cluster_weights, near_bones
from dilo_backend.threads import using_threads

# Half of the looks are at the mirror image. A posed character takes more, since less is known of it beforehand.
STANDING_LOOKS, POSED_LOOKS = 4, 8
# The samples whose bones set the density of the later looks, and those whose weights are kept.
SURVEYED, WEIGHED = 1500, 7000
# As in training, a bone with less than this share of the area is sampled no more densely for that.
SMALLEST_SHARE = 0.005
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


@torch.no_grad()
@using_threads(1)
def bind(rigging: Rigging, surface: Surface, reference: Rig | None = None) -> Rig:
    """Return the rig of a surface, led by any landmarks that it shares with `reference`.

    It takes one thread whoever calls, so that a cached rig is what a new one would be.
    """
    skeleton, hints = rigging.skeleton, surface.mesh.hints
    marks = Landmarks.on(surface, reference) if reference and len(surface.mesh.landmarks) else None
    facing = orientation(
        rigging, surface.samples, hints, (lambda looks: marks.cost(skeleton, looks)) if marks else None
    )
    density = balanced_density(skeleton, surface.samples, facing.looks)
    count = STANDING_LOOKS if facing.looks.flags[0, 2] > 0 else POSED_LOOKS
    axes = torch.stack([facing.axes, facing.axes * MIRROR]).repeat(count // 2, 1, 1)
    looks = look_at(rigging, WHOLE, surface.samples, axes, density, seed=2)
    joints, rotations = consensus(looks.joints, looks.rotations, looks.errors)

    picks = drawn(surface.samples, density + 0.2 * density.mean(), 1, WEIGHED, seed=3)[0]
    samples, areas = surface.samples[picks], 1 / (density[picks] + 0.2 * density.mean())
    areas, found = areas / areas.sum(), looks.skin_at(samples)
    found = marks.imposed(samples, found) if marks else found
    joints, rotations, samples, areas, found = with_hands(rigging, surface, joints, rotations, samples, areas, found)

    if is_standing := bool(looks.flags[:, 2].mean() > 0):
        floor, joints, rotations = standing(skeleton, surface.points, joints, rotations, hints)
    else:
        floor, rotations = floor_axes(rotations[0], hints), aimed(skeleton, joints, rotations)
    sure = confidence(skeleton, looks, facing.margin)
    if hints.joints:
        joints, rotations, found = _with_given_joints(skeleton, surface, joints, rotations, samples, found)
    weights = cluster_weights(surface, skeleton, samples, areas, found)
    misfit = float(
        looks.errors[:, ~skeleton.is_detail, 0].mean() * 2 * surface.points.std(0).dot(surface.points.std(0)) ** 0.5
    )
    return Rig(
        skeleton,
        surface,
        floor,
        joints,
        rotations,
        weights,
        samples,
        areas,
        is_standing,
        misfit,
        Confidence() if hints.joints else sure,
    )


def balanced_density(skeleton: Skeleton, samples: Samples, looks: Looks) -> np.ndarray:
    """Return a density (S,) for samples that gives small limbs more than their share, and scenery less."""
    some = samples[:SURVEYED]
    bones = np.append(np.arange(len(skeleton)), len(skeleton))
    for hand in skeleton.close_ups:
        bones[:-1][skeleton.subtrees[hand]] = hand
    owners = bones[looks.skin_at(some).argmax(1)]
    shares = np.bincount(owners, minlength=len(bones)) / len(owners)
    return shares.clip(SMALLEST_SHARE)[owners[closest(samples.points, some.points)[1]]] ** -BALANCE


def _with_given_joints(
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
    joints, ends = joints + shifts, np.where(skeleton.ends < 0, np.arange(len(skeleton)), skeleton.ends)
    rotations = aimed(skeleton, joints, rotations, net_share=0)
    moved = (shifts.norm(dim=1).maximum(shifts[ends].norm(dim=1)) / MOVED).clamp_max(1).square().numpy()
    near = near_bones(samples.points, skeleton, joints.numpy(), tails(skeleton, joints, rotations).numpy())
    share = np.maximum(near[:, :-1] @ moved, found[:, :-1] @ moved)[:, None] * (1 - found[:, -1:])
    return joints, rotations, (1 - share) * found + share * near
