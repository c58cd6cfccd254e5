"""Artists mirror their meshes, and a pose leaves rigid parts mirrored: a head in itself, and a boot in the other boot.

That shows exactly how a round head is turned, which the network can only guess.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.geometry.bones.hierarchy import nearest_marked
from dilo_backend.geometry.mirror import SYMMETRIC, mirror_planes
from dilo_backend.geometry.rotations import best_rotation, nearest_rotation, rotation_angle, rotation_between
from dilo_backend.once import once
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.edge_loops import levelled
from dilo_backend.registration.rig.looks import MIRROR
from dilo_backend.registration.rig.rig import Rig

# A vertex is known by its distances to so many others, which neither a rigid motion nor the triangulation changes.
NEIGHBOURS = 6
# Of a bone's vertices, so many look for their twins, and the best matches each propose a reflection.
PROBES, PROPOSALS = 120, 40
# A vertex has a twin when its image is within this share of the distance to its second neighbour.
TOLERANCE = 0.2
# A reflection counts when it finds twins for this share of the probes and for so many, or more if it is unexpected.
MIN_SHARE, MIN_TWINS = 0.25, 8
# Radians by which a reflection is expected to differ from the network's, which decides between a cylinder's many.
SPREAD = 1.1
# Against that, its share of twins counts to this power: a head's nose outweighs how far it is turned.
EVIDENCE = 3
# A vertex is probed from the first weight on a bone, and may be a twin from the second.
OWN, NEARBY = 0.6, 0.1
# A reflection with twins for this share, and for more than one ring of vertices, is no accident, however unexpected.
EXACT, SURE_TWINS = 0.5, 32
# A limb is lost when the exact images of its twin's end follow it by less than this.
LOST = 0.5
# A head without twin vertices has its surface mirrored from these yaws, with a number of samples between these.
YAWS, FEWEST_SAMPLES, MOST_SAMPLES = np.radians(np.arange(-60, 61, 20)), 200, 3000
# A head that points up by more than this in the reference pose is modelled level. An animal's slants.
UPRIGHT = 0.95
# How far the line between the hip joints overrules the turn of the pelvis.
HIP_SHARE = 0.7


@dataclass(frozen=True)
class Reflection:
    """An improper rotation (3, 3) and a `shift` (3,), which take a `share` of some probes to the vertices `twins`."""

    linear: Tensor
    shift: Tensor
    share: float
    twins: np.ndarray


def symmetrised(rig: Rig) -> Rig:
    """Return a posed rig whose bones agree with their twins, wherever the mesh shows how those are mirrored.

    Each bone of a pair makes up half of their difference, and so a middle one all of it.
    """
    skeleton, joints, rotations = rig.skeleton, rig.joints.clone(), rig.rotations.clone()
    hosts = nearest_marked(skeleton.parents, ~skeleton.is_detail & ~(skeleton.in_foot & ~skeleton.column("foot")))
    heads = np.flatnonzero((skeleton.ends < 0) & (skeleton.directions[:, 2] > UPRIGHT))
    for bone in np.unique(skeleton.lefts[hosts]):
        twin = skeleton.twins[bone]
        expected = rig.rotations[twin] * MIRROR @ rig.rotations[bone].T
        own = _following(rig, hosts == bone) > OWN
        found = exact = _mirrored(rig, own, _following(rig, hosts == twin) > NEARBY, expected)
        if not exact and bone == twin and not skeleton.in_trunk[bone]:
            found = _roughly_mirrored(rig, hosts == bone, rig.rotations[bone].numpy())
        if found:
            linear, shift = found.linear, found.shift
            images = (rig.joints[twin] - shift) @ linear, linear @ rig.joints[bone] + shift
            for one, two, matrix, image in zip((bone, twin), (twin, bone), (linear.T, linear), images, strict=True):
                turn = nearest_rotation(rig.rotations[one] + matrix @ rig.rotations[two] * MIRROR)
                turn = levelled(rig.surface, own, turn, bone in heads) if exact and bone == twin else turn
                rotations[hosts == one] = turn @ rig.rotations[one].T @ rig.rotations[hosts == one]
                joints[one] = (rig.joints[one] + image) / 2
    # A pelvis's skin is seldom rigid enough to show its mirror, but the legs' joints lie on either side of that.
    legs = np.flatnonzero((skeleton.parents == 0) & skeleton.is_right & rig.has_skin & rig.has_skin[skeleton.twins])
    if len(legs) and rotations[0].equal(rig.rotations[0]):
        left, across = rotations[0, :, 0], normalize((joints[skeleton.twins[legs]] - joints[legs]).sum(0), dim=0)
        rotations[0] = rotation_between(left, left.lerp(across, HIP_SHARE)) @ rotations[0]
    return rig.with_bones(joints, rotations)


def has_lost_limb(rig: Rig) -> bool:
    """Return whether the exact mirror image of a hand or a foot is taken for a part that it is sunk into."""
    skeleton = rig.skeleton
    for root, _, end in (*skeleton.limb_bones("arm"), *skeleton.limb_bones("leg")):
        own, limb, other = (_following(rig, skeleton.subtrees[each]) for each in (end, root, skeleton.twins[root]))
        found = _mirrored(rig, own > OWN, limb < NEARBY)
        if found and found.share > EXACT and other[found.twins].mean() < LOST:
            usual = _mirrored(rig, own > OWN, other > OWN)
            if not usual or usual.share < EXACT:
                return True
    return False


def _following(rig: Rig, bones: np.ndarray) -> np.ndarray:
    """Each welded vertex's weight on the marked bones."""
    return (rig.weights[:, :-1] @ bones)[rig.surface.clusters.labels]


@once
def _nearest(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """Each welded vertex's distances (V, N) to its nearest, and its own number followed by theirs (V, N + 1)."""
    vertices = surface.clusters.vertices
    distances, near = KDTree(vertices, balanced_tree=False).query(vertices, NEIGHBOURS + 1)
    return np.asarray(distances, np.float32)[:, 1:], np.asarray(near, np.int32)


def _mirrored(rig: Rig, own: np.ndarray, others: np.ndarray, expected: Tensor | None = None) -> Reflection | None:
    """The reflection that lays most of some marked vertices on others, by RANSAC, if that is enough of them."""
    probes, among = np.random.default_rng(0).permutation(np.flatnonzero(own))[:PROBES], np.flatnonzero(others)
    if min(len(probes), len(among)) < MIN_TWINS:
        return None
    (distances, near), vertices = _nearest(rig.surface), rig.surface.clusters.vertices
    points, tree = vertices[probes], KDTree(vertices[among], balanced_tree=False)
    # A vertex of the middle's own skin is most like itself.
    gaps, alike = map(np.asarray, KDTree(distances[among], balanced_tree=False).query(distances[probes], 2))
    gaps = gaps / distances[probes, -1:] + (among[alike] == probes[:, None])
    rows, columns = np.unravel_index(gaps.argsort(None)[:PROPOSALS], gaps.shape)
    before, after = vertices[near[probes[rows]]], vertices[near[among[alike[rows, columns]]]]
    linear, shifts = _fitted(before, after, np.ones(before.shape[:2]))
    for _ in range(2):
        misses, nearest = map(np.asarray, tree.query(points @ linear.mT + shifts[:, None]))
        twins, has_twin = among[nearest], misses < TOLERANCE * distances[probes, 1]
        linear, shifts = _fitted(points[None], vertices[twins], has_twin + 1e-6)
    angles = 0 if expected is None else rotation_angle(torch.from_numpy(linear) @ expected.T).numpy()
    shares, chances = has_twin.mean(1), np.exp(-np.square(angles / SPREAD) / 2) * np.ones(len(linear))
    found = has_twin[best := (shares**EVIDENCE * chances).argmax()]
    likely, sure = max(MIN_TWINS, MIN_SHARE * len(points)) / chances[best], max(SURE_TWINS, EXACT * len(points))
    if found.sum() < min(likely, sure):
        return None
    return Reflection(torch.from_numpy(linear[best]), torch.from_numpy(shifts[best]), found.mean(), twins[best, found])


def _roughly_mirrored(rig: Rig, bones: np.ndarray, rotation: np.ndarray) -> Reflection | None:
    """The reflection of the surface of a head or a tail, if its vertices have no twins, as on a scan."""
    surface = rig.surface
    own = np.flatnonzero(surface.at_samples @ (rig.weights[:, :-1] @ bones) > OWN)[:MOST_SAMPLES]
    if len(own) < FEWEST_SAMPLES:
        return None
    points, guesses = surface.points[own], np.stack([np.cos(YAWS), np.sin(YAWS)], 1) @ rotation.T[:2]
    planes = mirror_planes(points, surface.normals[own], guesses, points.mean(0))
    angles = np.arccos(np.abs(planes.normals @ rotation[:, 0]).clip(max=1))
    best = (planes.misfits * np.exp(np.square(angles / SPREAD) / 2)).argmin()
    if planes.misfits[best] > SYMMETRIC:
        return None
    normal = torch.from_numpy(planes.normals[best]).float()
    shift = 2 * float(planes.offsets[best]) * normal
    return Reflection(torch.eye(3) - 2 * normal.outer(normal), shift, 1 - planes.misfits[best], np.zeros(0, int))


def _fitted(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The improper rotations (B, 3, 3) and shifts (B, 3) that best take points (B, P, 3) to others."""
    before, after, shares = (each.astype(np.float32) for each in (before, after, weights / weights.sum(1)[:, None]))
    start, end = np.vecmat(shares, before), np.vecmat(shares, after)
    linear = -best_rotation(*map(torch.from_numpy, (before, end[:, None] - after, shares))).numpy()
    return linear, end - np.matvec(linear, start)
