"""Express an artist's rig on a canonical skeleton."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.data.skin import Skin
from dilo_backend.errors import InputError
from dilo_backend.geometry.axes import QUARTER_TURNS
from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.rotations import best_rotation, rotate, rotation_between
from dilo_backend.model.rigged.bone_names import named_bones
from dilo_backend.model.rigged.skeleton import Skeleton

# As a share of the character's size: joints this close are one.
COINCIDENT = 1e-3
# A bone that is cut out of its parent takes over within this share of the parent's length, either side of its joint.
SPLIT_BAND = 0.35


@dataclass(frozen=True, eq=False)
class Character:
    """A rigged mesh on a canonical skeleton's K bones, as it was modelled but turned to Z up and facing -Y.

    `known` (K,) marks the `joints` (K, 3) that the artist placed; the others are estimated from those.
    """

    vertices: np.ndarray
    faces: np.ndarray
    joints: np.ndarray
    weights: np.ndarray
    known: np.ndarray


def canonical_character(skin: Skin, skeleton: Skeleton, name: str) -> Character:
    """Return a skin on a skeleton. A bone that the skeleton lacks gives its weights to the nearest one above it."""
    found = named_bones(skeleton, skin.names)
    check_limbs(skeleton, found, name)
    axes = upright_axes(skeleton, skin.joints, found)
    vertices, own_joints = skin.vertices @ axes, skin.joints @ axes
    found = np.where(_is_on_wrong_side(skeleton, own_joints, found), found[skeleton.twins], found)
    found, palms = _without_palm_bones(skeleton, own_joints, found, COINCIDENT * np.ptp(vertices, axis=0).max())
    known = found >= 0
    joints = completed_joints(skeleton, own_joints[found], known)

    owners = np.full(len(skin.names), -1)
    owners[found[known]] = np.flatnonzero(known)
    owners[list(palms)] = list(palms.values())
    for bone in np.flatnonzero(owners < 0):
        above = skin.parents[bone]
        while above >= 0 and above not in found and above not in palms:
            above = skin.parents[above]
        owners[bone] = (
            owners[above] if above >= 0 else np.where(known, lengths(joints - own_joints[bone]), np.inf).argmin()
        )
    weights = skin.weights @ np.eye(len(skeleton), dtype=np.float32)[owners]
    split_weights(skeleton, weights, vertices, joints, known)
    return Character(vertices, skin.faces, joints, weights, known)


def check_limbs(skeleton: Skeleton, found: np.ndarray, name: str) -> None:
    if missing := [skeleton.names[bone] for bone in (0, *skeleton.limbs()) if found[bone] < 0]:
        raise InputError(f"{name} has no bone that is named like the {skeleton.name} skeleton's {', '.join(missing)}")


def upright_axes(skeleton: Skeleton, joints: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the coordinate axes (3, 3) whose columns are the left, back and up of a rig in its rest pose."""
    # Arms may be raised or not, and the rest of a rest pose is much the same for all.
    used = (found >= 0) & ~skeleton.subtrees[skeleton.limbs("arm")].any(0)
    used[skeleton.limbs()] = True
    before, after = (torch.from_numpy(each).float() for each in (skeleton.joints[used], joints[found[used]]))
    turn = best_rotation(before, after, torch.full((len(before),), 1 / len(before)))
    return QUARTER_TURNS[(QUARTER_TURNS * turn).sum((1, 2)).argmax()].round().numpy()


def completed_joints(skeleton: Skeleton, joints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return joints (K, 3) where the unknown ones lie between, or go on from, their known neighbours."""
    joints, reference, parents = joints.astype(np.float32), skeleton.joints, skeleton.parents
    for bone in np.flatnonzero(~known):
        parent, below = parents[bone], skeleton.subtrees[bone] & known
        step = reference[bone] - reference[parent]
        if below.any():
            centred = below & (skeleton.twins == np.arange(len(known)))
            end = np.flatnonzero(centred if centred.any() else below)[0]
            span = reference[end] - reference[parent]
            joints[bone] = joints[parent] + (joints[end] - joints[parent]) * (step @ span / (span @ span)).clip(
                0.1, 0.9
            )
        else:
            above = max(parents[parent], 0)
            own, usual = joints[parent] - joints[above], reference[parent] - reference[above]
            turn = rotation_between(torch.from_numpy(usual), torch.from_numpy(own)).numpy()
            growth = lengths(own) / lengths(usual) if parent else np.ptp(joints[known]) / np.ptp(reference[known])
            joints[bone] = joints[parent] + growth * (step if skeleton.in_foot[bone] else turn @ step)
    return joints


def aimed(
    skeleton: Skeleton, joints: Tensor, guess: Tensor | None = None, standing: bool = False, net_share: float = 0.5
) -> Tensor:
    """Return each bone's rotation (K, 3, 3) from the reference pose to a character with these joints (K, 3).

    A bone that has an `aim` is swung to point at that joint or, by `net_share`, as it does in a `guess` (K, 3, 3).
    A character that is `standing`, as one without a guess is, has its trunk and feet unturned and its limbs untwisted.
    """
    reference = torch.from_numpy(skeleton.joints).to(joints)
    ends = np.array([skeleton.index(bone.aim) for bone in skeleton.bones.values()])
    along, wanted = (normalize(each[ends] - each, dim=1) for each in (reference, joints))
    wanted = wanted if guess is None else wanted.lerp(rotate(guess, along), net_share)

    def swung(turns: Tensor, bones: np.ndarray) -> Tensor:
        swing = rotation_between(rotate(turns, along[bones]), wanted[bones])
        return torch.where(torch.from_numpy(ends[bones] >= 0)[:, None, None], swing @ turns, turns)

    if guess is not None and not standing:
        return swung(guess, np.arange(len(skeleton)))
    # The last is unturned, for the root and the feet to start from.
    turns = torch.eye(3).to(joints).repeat(len(skeleton) + 1, 1, 1)
    starts = np.where(skeleton.column("foot"), -1, skeleton.parents)
    depths = skeleton.subtrees.sum(0)
    for bones in (np.flatnonzero(depths == depth) for depth in np.unique(depths)):
        turns[bones] = swung(turns[starts[bones]], bones)
    return turns[:-1]


def _is_on_wrong_side(skeleton: Skeleton, joints: np.ndarray, found: np.ndarray) -> np.ndarray:
    paired = (found >= 0) & (found[skeleton.twins] >= 0)
    return paired & (joints[found[skeleton.lefts], 0] < joints[found[skeleton.twins[skeleton.lefts]], 0])


def _without_palm_bones(
    skeleton: Skeleton, joints: np.ndarray, found: np.ndarray, tolerance: float
) -> tuple[np.ndarray, dict[int, int]]:
    """Fingers that all start at one point begin with a bone of the palm. Also returns the hand of each such bone."""
    found = found.copy()
    palms: dict[int, int] = {}
    for hand in skeleton.close_ups:
        fingers = np.flatnonzero((skeleton.parents == hand) & (found >= 0))
        if len(fingers) > 1 and np.ptp(joints[found[fingers]], axis=0).max() < tolerance:
            palms |= dict.fromkeys(found[fingers].tolist(), hand)
            found[hand] = found[hand] if found[hand] >= 0 else found[fingers[0]]
            for finger in fingers:
                chain = np.flatnonzero(skeleton.subtrees[finger])
                found[chain] = [*found[chain[1:]], -1]
    return found, palms


def split_weights(
    skeleton: Skeleton, weights: np.ndarray, vertices: np.ndarray, joints: np.ndarray, known: np.ndarray
) -> None:
    """Give each `split` bone that is not `known` the part of its parent's weights (V, K) that lies beyond its joint."""
    for bone in np.flatnonzero(~known & skeleton.column("split")):
        parent = skeleton.parents[bone]
        along = joints[bone] - joints[parent]
        beyond = ramp((vertices - joints[bone]) @ along / max(along @ along, 1e-20), -SPLIT_BAND, SPLIT_BAND)
        weights[:, bone] += weights[:, parent] * beyond
        weights[:, parent] *= 1 - beyond


def tails(skeleton: Skeleton, joints: Tensor, rotations: Tensor) -> Tensor:
    """Return where the bones end (K, 3): at the next joint, or else a little way on from their own."""
    usual = np.linalg.norm(skeleton.joints - skeleton.joints[skeleton.parents], axis=1)
    size = (joints - joints.mean(0)).norm() / np.linalg.norm(skeleton.joints - skeleton.joints.mean(0))
    steps = torch.from_numpy(skeleton.directions * usual.clip(max=np.median(usual[~skeleton.is_detail]))[:, None])
    onwards = joints + size * (rotations @ steps.float()[..., None])[..., 0]
    return torch.where(torch.from_numpy(skeleton.ends < 0)[:, None], onwards, joints[skeleton.ends])
