"""Fingers, from a close-up of each hand."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.fields import closest, lengths
from dilo_backend.geometry.sampling import Samples
from dilo_backend.model.rigged.binding_network import CLOSE_UP, CLOSE_UP_REACH
from dilo_backend.model.rigged.rigging import Rigging
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.looks import MIRROR, consensus, look_at

SAMPLES, LOOKS = 2400, 2
# A hand needs this many of the whole mesh's samples to be there at all.
MIN_SAMPLES = 8
# The forearm is sampled this much less densely, as in training.
ARM_DENSITY = 0.6


@dataclass(frozen=True)
class Hand:
    """Dense `samples` of a hand and its wrist, with their weights (S, K + 1), and the bones as seen here."""

    samples: Samples
    area: float
    weights: np.ndarray
    joints: Tensor
    rotations: Tensor


def close_up(
    rigging: Rigging,
    surface: Surface,
    bone: int,
    rotation: Tensor,
    samples: Samples,
    areas: np.ndarray,
    found: np.ndarray,
) -> Hand | None:
    """Look at the hand `bone`, turned by `rotation`, given the weights `found` at some samples of the whole mesh."""
    skeleton, mesh = rigging.skeleton, surface.mesh
    hand, arm = (found[:, :-1] @ skeleton.subtrees[each] for each in (bone, skeleton.parents[bone]))
    if (hand > 0.5).sum() < MIN_SAMPLES:
        return None
    masses = areas * (hand > 0.5)
    centre = masses @ samples.points / masses.sum()
    reach = CLOSE_UP_REACH * np.sqrt(masses @ np.square(samples.points - centre).sum(1) / masses.sum())

    vertices = surface.normalised(mesh.vertices)
    near = (lengths(vertices - centre) < reach)[mesh.faces].any(1)
    near[samples.triangles[hand > 0.5]] = True
    dense = samples.resampled(vertices, mesh.faces, near.astype(float), 2 * SAMPLES)
    under = closest(dense.points, samples.points)[1]
    kept = np.flatnonzero((arm[under] > 0.5) & (lengths(dense.points - centre) < reach))[:SAMPLES]
    if len(kept) < MIN_SAMPLES:
        return None
    dense, under = dense[kept], under[kept]

    axes = (rotation * MIRROR if skeleton.is_right[bone] else rotation).expand(LOOKS, 3, 3)
    looks = look_at(rigging, CLOSE_UP, dense, axes, np.where(hand[under] > 0.5, 1, ARM_DENSITY))
    own = looks.skin_at(dense)
    # The close-up shares out the forearm and the hand; what else the whole look found here stays.
    inside = np.append(skeleton.subtrees[skeleton.parents[bone]], False)
    own = own * inside / (own @ inside)[:, None].clip(1e-9)
    weights = found[under] * ~inside + arm[under, None] * own
    area = float(areas[(arm > 0.5) & (lengths(samples.points - centre) < reach)].sum())
    return Hand(dense, area, weights, *consensus(looks.joints, looks.rotations, looks.errors))


def with_hands(
    rigging: Rigging,
    surface: Surface,
    joints: Tensor,
    rotations: Tensor,
    samples: Samples,
    areas: np.ndarray,
    found: np.ndarray,
) -> tuple[Tensor, Tensor, Samples, np.ndarray, np.ndarray]:
    """Return all of these again, with each hand's bones and samples replaced by those of its close-up."""
    skeleton, joints, rotations = rigging.skeleton, joints.clone(), rotations.clone()
    parts, replaced, coarse = [], np.zeros(len(areas), bool), found.copy()
    for bone in skeleton.close_ups:
        fingers = skeleton.subtrees[bone] & skeleton.is_detail
        coarse[:, bone] += coarse[:, :-1] @ fingers
        coarse[:, :-1] *= ~fingers
        if hand := close_up(rigging, surface, bone, rotations[bone], samples, areas, found):
            joints[fingers] = hand.joints[fingers]
            rotations[skeleton.subtrees[bone]] = hand.rotations[skeleton.subtrees[bone]]
            joints[bone] = (joints[bone] + hand.joints[bone]) / 2
            parts.append((hand.samples, np.full(len(hand.weights), hand.area / len(hand.weights)), hand.weights))
            replaced |= coarse[:, bone] > 0.5
        else:
            offsets = torch.from_numpy(skeleton.joints[fingers] - skeleton.joints[bone])
            joints[fingers], rotations[fingers] = joints[bone] + offsets @ rotations[bone].T, rotations[bone].clone()
    all_samples, all_areas, weights = zip(
        (samples[~replaced], areas[~replaced], coarse[~replaced]), *parts, strict=True
    )
    # Those of larger areas tend to come first, so that the first few on any bone are spread evenly over it.
    areas = np.concatenate(all_areas)
    order = (np.random.default_rng(0).exponential(size=len(areas)) / areas).argsort()
    return joints, rotations, Samples.joined(all_samples)[order], areas[order], np.concatenate(weights)[order]
