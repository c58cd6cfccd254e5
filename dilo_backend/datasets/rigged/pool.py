"""Rigged characters as tables of surface points in the reference pose, grouped by bone, on the training device."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor, nn

from dilo_backend.datasets.rigged.store import INFLUENCES, RiggedSet, pack_of
from dilo_backend.geometry.bones.skinning import local_rotations, strongest
from dilo_backend.geometry.rotations import rotate, rotation_to_vector
from dilo_backend.geometry.sampling import HIDDEN_SHARE, oriented_samples
from dilo_backend.geometry.surface import corner_matrix, face_areas
from dilo_backend.model.rigged.canonical import Character, aimed
from dilo_backend.model.rigged.mannequin import boxes, reposed, unposed
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.progress import track

POINTS = 24_000
# Bones get points in proportion to this power of their area, so that a finger has enough for a close-up.
AREA_POWER = 0.6


class Pool(nn.Module):
    """C characters of K bones, each of height one. `others` come last, with all their points on the root.

    Bone k of character c owns `counts[c, k]` of the points from `starts[c, k]` on, and they stand for `areas[c, k]`.
    Its box has `centres[c, k]`, from its joint, and `radii[c, k]`. `modelled[c, k]` is the rotation vector, relative to
    its parent, of the pose that the character was modelled in.
    """

    points: Tensor
    normals: Tensor
    bones: Tensor
    weights: Tensor
    starts: Tensor
    counts: Tensor
    areas: Tensor
    centres: Tensor
    radii: Tensor
    joints: Tensor
    known: Tensor
    modelled: Tensor
    odds: Tensor

    def __init__(self, rigged: RiggedSet) -> None:
        super().__init__()
        everyone = [*rigged.characters.values(), *rigged.others.values()]
        tables = [_tables(each, rigged.skeleton) for each in track(everyone, "Sampling the characters")]
        for key in tables[0]:
            join = torch.cat if key in ("points", "normals", "bones", "weights") else torch.stack
            self.register_buffer(key, join([table[key] for table in tables]))
        self.register_buffer("starts", self.counts.flatten().cumsum(0).view_as(self.counts) - self.counts)
        # The characters of one pack are much alike, so a large pack counts little more than a small one.
        sizes = Counter(map(pack_of, rigged.characters))
        self.register_buffer("odds", torch.tensor([sizes[pack_of(name)] ** -0.7 for name in rigged.characters]))
        self.other_count = len(rigged.others)


def _tables(character: Character, skeleton: Skeleton) -> dict[str, Tensor]:
    height, count = np.ptp(character.vertices[:, 2]), len(skeleton)
    vertices, faces = character.vertices / height, character.faces
    even = oriented_samples(vertices, faces)
    areas = face_areas(vertices, faces)
    face_bones = character.weights[faces].sum(1).argmax(1)
    density = np.bincount(face_bones, areas, count).clip(1e-9)[face_bones] ** (AREA_POWER - 1)
    samples = even.resampled(vertices, faces, density, POINTS)
    chance = np.where(samples.is_outer, 1, HIDDEN_SHARE)
    samples = samples[np.random.default_rng(0).random(POINTS) < chance]
    dense = corner_matrix(faces[samples.triangles], samples.barycentric, len(vertices)) @ character.weights
    order = dense.argmax(1).argsort(kind="stable")
    samples, dense = samples[order], torch.from_numpy(dense[order])
    owners = dense.argmax(1)
    share = torch.from_numpy((areas * density).sum() / POINTS / density[samples.triangles]).float()

    joints = torch.from_numpy(character.joints / height)
    turns = aimed(skeleton, joints) if character.known.any() else torch.eye(3).expand(count, 3, 3)
    straight = reposed(skeleton, joints, turns.mT)
    points, blend = unposed(torch.from_numpy(samples.points).float(), dense, joints, turns, straight)
    normals = nn.functional.normalize(rotate(blend.mT, torch.from_numpy(samples.normals).float()), dim=1)
    centres, radii = boxes(points - straight[owners], owners, count)
    bones, weights = map(torch.from_numpy, strongest(dense.numpy(), INFLUENCES))
    return {
        "points": points,
        "normals": normals,
        "bones": bones.long(),
        "weights": weights,
        "counts": owners.bincount(minlength=count),
        "areas": owners.bincount(share, count).float(),
        "centres": centres,
        "radii": radii,
        "joints": straight,
        "known": torch.from_numpy(character.known),
        "modelled": rotation_to_vector(local_rotations(turns, skeleton.parents)),
    }
