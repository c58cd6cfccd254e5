"""Bind a mesh to a model's skeleton: the network finds the bones, and the mesh's own geometry sharpens them."""

import numpy as np
import torch

from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.sampling import Samples
from dilo_backend.model.rigged.binding_network import BALANCE, WHOLE
from dilo_backend.model.rigged.canonical import aimed
from dilo_backend.model.rigged.rigging import Rigging
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.confidence import Confidence, confidence
from dilo_backend.registration.rig.ground import without_ground
from dilo_backend.registration.rig.guidance import Landmarks, with_given_joints
from dilo_backend.registration.rig.hands import with_hands
from dilo_backend.registration.rig.looks import MIRROR, Looks, consensus, drawn, look_at
from dilo_backend.registration.rig.orientation import orientation
from dilo_backend.registration.rig.posture import floor_axes, standing
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.registration.rig.weights import cluster_weights
from dilo_backend.threads import using_threads

# Half of the looks are at the mirror image.
LOOKS = 8
# The samples whose bones set the density of the later looks, and those whose weights are kept.
SURVEYED, WEIGHED = 1500, 7000
# As in training, a bone with less than this share of the area is sampled no more densely for that.
SMALLEST_SHARE = 0.005


@torch.no_grad()
@using_threads(1)
def bind(rigging: Rigging, surface: Surface, reference: Rig | None = None) -> Rig:
    """Return the rig of a surface, led by any landmarks that it shares with `reference`.

    It takes one thread whoever calls, so that a cached rig is what a new one would be.
    """
    skeleton, hints = rigging.skeleton, surface.mesh.hints
    surface, ground = without_ground(surface)
    marks = Landmarks.on(surface, reference) if reference and len(surface.mesh.landmarks) else None
    facing = orientation(
        rigging, surface.samples, hints, (lambda looks: marks.cost(skeleton, looks)) if marks else None
    )
    density = balanced_density(skeleton, surface.samples, facing.looks)
    axes = torch.stack([facing.axes, facing.axes * MIRROR]).repeat(LOOKS // 2, 1, 1)
    looks = look_at(rigging, WHOLE, surface.samples, axes, density, seed=2)
    if hints.facing:  # The network finds the front from any side, and so would overrule the user.
        looks = looks.turned_to(rigging, facing.axes[:, 1])
    joints, rotations = consensus(looks.joints, looks.rotations, looks.errors)

    picks = drawn(surface.samples, density + 0.2 * density.mean(), 1, WEIGHED, seed=3)[0]
    samples, areas = surface.samples[picks], 1 / (density[picks] + 0.2 * density.mean())
    areas, found = areas / areas.sum(), looks.skin_at(samples)
    found = marks.imposed(samples, found) if marks else found
    joints, rotations, samples, areas, found = with_hands(rigging, surface, joints, rotations, samples, areas, found)

    if looks.is_standing:
        floor, joints, rotations = standing(skeleton, surface, joints, rotations)
    else:
        floor, rotations = floor_axes(rotations[0], hints), aimed(skeleton, joints, rotations)
    if hints.joints:
        joints, rotations, found = with_given_joints(skeleton, surface, joints, rotations, samples, found)
    weights, clusters = cluster_weights(surface, skeleton, samples, areas, found), surface.clusters
    weights[clusters.labels[clusters.twin[ground]]] = np.arange(len(skeleton) + 1) == len(skeleton)
    sure = confidence(skeleton, looks, facing.margin, surface, weights, areas @ found[:, -1] / areas.sum())
    # The network's errors are shares of twice the root-mean-square radius.
    misfit = 2 * float(looks.errors[:, ~skeleton.is_detail, 0].mean() * np.linalg.norm(surface.points.std(0)))
    return Rig(
        skeleton,
        surface,
        floor,
        joints,
        rotations,
        weights,
        samples,
        areas,
        looks.is_standing,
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
