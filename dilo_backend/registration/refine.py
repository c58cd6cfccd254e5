"""Sharpen a rig by fitting DiLO's codes to the mesh: the network finds the neighbourhood, and the fit the rest."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import softmax

from dilo_backend.geometry.rotations import best_rotation, nearest_rotation, patch_rotations
from dilo_backend.model.dilo import Model
from dilo_backend.model.rigged.canonical import aimed
from dilo_backend.model.rigged.mannequin import Mannequin
from dilo_backend.registration.icp import oriented, oriented_vertices
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.rig.confidence import agreement
from dilo_backend.registration.rig.guidance import overruled
from dilo_backend.registration.rig.posture import floor_axes, standing
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.registration.rig.symmetry import has_lost_limb, symmetrised
from dilo_backend.registration.rig.weights import cluster_weights

# A bone's rotation is read from the template when this many of its vertices mainly follow that bone.
MIN_POINTS = 8
# The fit counts fully up to the first misfit, as on a person, and not at all from the second, as on a piece of fruit.
CLOSE_FIT = (0.018, 0.03)
# How far a close fit overrules the network's rotations and joints; and the joints of a mesh in the template's order.
ROTATION_SHARE, JOINT_SHARE, ORDERED_JOINT_SHARE = 0.9, 0.5, 1.0
# Likewise its skin weights, within about this distance of one of so many nearest vertices of the template.
WEIGHT_SHARE, ON_TEMPLATE, NEIGHBOURS = 0.7, 0.04, 4


def refined(model: Model, rig: Rig, fitted: Registration) -> Rig:
    """Return the rig with its bones moved towards those of the model's mannequin, as that lies on the mesh."""
    assert model.rigging
    skeleton, mannequin, points = rig.skeleton, model.rigging.mannequin, fitted.points.cpu()
    trust = float(np.interp(fitted.misfit, CLOSE_FIT, (1, 0)))
    # A hand's close-up shows its turn about twice as well as the template does.
    weights, in_hand = mannequin.weights, skeleton.in_hand
    large = (weights.argmax(1).bincount(minlength=len(skeleton)).numpy() >= MIN_POINTS) & ~in_hand & rig.has_skin
    patches = weights[:, large].T.square()
    # The fitted shape in the reference pose, stood upright: the model's own axes lean with the shape.
    reference = model.generator(model.rigging.reference, fitted.fit.shape)[0].cpu()
    reference = reference @ best_rotation(mannequin.vertices, reference, torch.full((len(points),), 1 / len(points)))
    found = patch_rotations(reference, points, patches / patches.sum(1, keepdim=True))
    rotations = rig.rotations.clone()
    rotations[large] = nearest_rotation(rotations[large].lerp(found, trust * ROTATION_SHARE))
    # The other bones keep their pose within their parent.
    for bone in np.flatnonzero(~large & ~in_hand)[int(not large[0]) :]:
        parent = skeleton.parents[bone]
        rotations[bone] = rotations[parent] @ rig.rotations[parent].T @ rig.rotations[bone]

    mesh = rig.surface.mesh
    is_ordered = mesh.topology == model.template.topology
    share = trust * (ORDERED_JOINT_SHARE if is_ordered else JOINT_SHARE)
    given, fitted_joints = np.isin(skeleton.names, [*mesh.hints.joints]), model.rigging.regressor.cpu() @ points
    moved = ~skeleton.is_detail & rig.has_skin & ~given
    # A template slides along a trunk as it is fitted, and so says nothing of the back's joints.
    moved[skeleton.back] &= is_ordered
    joints = rig.joints.lerp(fitted_joints, share * torch.from_numpy(moved)[:, None])
    trusts = trust * (1 - overruled(skeleton, (rig.joints - fitted_joints) * torch.from_numpy(given)[:, None]))
    skin = _weights(rig, fitted, mannequin, trusts)
    if rig.is_standing:
        axes, joints, rotations = standing(skeleton, rig.surface, joints, rotations)
    else:
        mirrored = symmetrised(replace(rig, joints=joints, rotations=aimed(skeleton, joints, rotations), weights=skin))
        joints, rotations = torch.where(torch.from_numpy(given)[:, None], joints, mirrored.joints), mirrored.rotations
        axes = floor_axes(rotations[0], mesh.hints)
    sure = rig.confidence
    if not (rig.is_standing or given.any()):
        at_samples = rig.surface.cluster_reader(rig.samples) @ skin
        chance = agreement(skeleton, rig.samples, rig.areas, at_samples, joints)
        sure = replace(sure, joints=0 if has_lost_limb(replace(rig, weights=skin)) else sure.joints * chance)
    return replace(rig, axes=axes, joints=joints, rotations=rotations, weights=skin, sharpness=share, confidence=sure)


def _weights(rig: Rig, fitted: Registration, mannequin: Mannequin, trusts: np.ndarray) -> np.ndarray:
    """The rig's weights (C, K + 1), blended with the mannequin's by `trusts` (K,) where that lies right on the mesh."""
    surface, samples, skeleton = rig.surface, rig.samples, rig.skeleton
    own = surface.cluster_reader(samples) @ rig.weights
    places = oriented(torch.from_numpy(samples.points), torch.from_numpy(samples.normals))
    gaps, near = KDTree(oriented_vertices(fitted.points, fitted.template).cpu()).query(places, NEIGHBOURS)
    shares = softmax(-np.square(gaps / fitted.template.spacing), axis=1)
    other = np.pad(np.einsum("sn,snk->sk", shares, mannequin.weights.numpy()[near]), ((0, 0), (0, 1)))
    for hand in skeleton.close_ups:  # The template is too coarse for fingers, so the rig's own share each hand out.
        members = np.flatnonzero(skeleton.subtrees[hand])
        within = own[:, members] + 1e-3 * (members == hand)
        other[:, members] = other[:, members].sum(1, keepdims=True) * within / within.sum(1, keepdims=True)
    share = (WEIGHT_SHARE * (own[:, :-1] @ trusts) / (1 + (gaps[:, 0] / ON_TEMPLATE) ** 4))[:, None]
    weights = cluster_weights(surface, skeleton, samples, rig.areas, (1 - share) * own + share * other)
    return np.where(rig.weights[:, -1:] == 1, rig.weights, weights)
