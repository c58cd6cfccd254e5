"""Three ways to tell which own bone is which: by the names, by the network's binding, and by the hierarchy's shape."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

from dilo_backend.data.hints import direction
from dilo_backend.geometry.bones.hierarchy import depths
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.surface import unit
from dilo_backend.model.rigged.canonical import completed_joints
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.own.assign import assigned
from dilo_backend.registration.own.bones import OwnBones
from dilo_backend.registration.own.fingers import wrists
from dilo_backend.registration.own.stance import Stance, is_whole, stance
from dilo_backend.registration.rig.rig import Rig

# As shares of the size, how far from its expected place a joint is no match: where the named joints or the network
# put it, and where the reference pose does.
REACH, LOOSE_REACH = 0.15, 0.3
# What a name adds to a match's quality: when the names make a sound skeleton, and when they do not. Rigs count the
# bones of the back in many ways, so their names always count the lesser.
TRUSTED_NAME, DOUBTED_NAME = 3.0, 0.15
# What it adds to a hand's quality that fingers part there, and takes from any that a bare bone has none below it.
WRIST, END_SITE = 0.5, 0.3
# The builds that are tried: factors on the legs, and the shares of the height that hair, ears or an end site add.
LEGS, HEADROOMS = (1, 0.55), (0.03, 0.25)
# A joint within this share of the size from the middle is on neither side.
MIDLINE = 0.025
# Of the bones that may be twins, so many pairs vote for the direction from left to right, within so many radians.
MAX_PAIRS, PARALLEL = 200, 0.15
# A skeleton of another kind reaches less than this share of the greatest worth.
MIN_WORTH = 0.45
# Added to that share for facing -Y with Z up, or +Z with Y up. It decides only for a figure with no front of its own.
CONVENTION_BONUS = 0.01


def by_names(skeleton: Skeleton, bones: OwnBones) -> Stance | None:
    """Return the match that the names give, with its gaps filled, if it stands as the skeleton does."""
    stood = _whole(skeleton, bones, bones.named(skeleton))
    if not stood or not stood.is_upright:
        return None
    named, joints = stood.found, bones.joints @ stood.trunk
    # The back's bones are expected at their usual shares of the way to the neck.
    is_loose = (skeleton.column("chain") != "") & skeleton.subtrees[:, skeleton.limbs()].any(1)
    expected = completed_joints(skeleton, joints[named], (named >= 0) & ~is_loose)
    names = np.where(is_loose, DOUBTED_NAME, TRUSTED_NAME)[:, None] * (named[:, None] == np.arange(len(bones)))
    qualities = 1 - cdist(expected, joints) / (REACH * bones.size) + names + _signs(skeleton, bones)
    qualities -= stood.is_symmetric * _off_side(skeleton, bones, joints[:, 0] - joints[named[0], 0])
    return _whole(skeleton, bones, assigned(skeleton, bones, qualities, expected)[0])


def by_binding(skeleton: Skeleton, bones: OwnBones, guess: Rig) -> Stance | None:
    """Return the match whose joints, and whose skin on and below each bone, are most like the network's.

    In a rest pose the hierarchy's shape counts as much, since what a character carries can mislead the network.
    """
    theirs, joints = guess.weights[:, :-1] @ skeleton.subtrees.T, guess.joints.numpy()
    shared = (bones.below @ (bones.shares.T @ theirs)).T
    either = (bones.shares.sum(1) @ theirs)[:, None] + bones.below @ bones.areas - shared
    qualities = shared / either.clip(1e-12) + 0.25 - cdist(joints, bones.joints) / (2 * REACH * bones.size)
    signs = _signs(skeleton, bones)
    stood = _whole(skeleton, bones, assigned(skeleton, bones, qualities + signs, joints)[0])
    if not stood or not stood.is_at_rest:
        return stood
    if guess.rotations[0, :, 0].numpy() @ stood.trunk[:, 0] < 0:
        qualities = qualities[skeleton.twins]
    options = (
        assigned(skeleton, bones, (qualities + shaped) / 2 + signs, expected)
        for shaped, expected in _shaped(skeleton, bones, stood.trunk)
    )
    return _whole(skeleton, bones, max(options, key=lambda each: each[1])[0])


def by_shape(skeleton: Skeleton, bones: OwnBones) -> Stance | None:
    """Return the match that is most like the reference pose in any way of standing, if it is a rest pose."""
    signs, options = _signs(skeleton, bones), []
    for axes in _ways_to_stand(bones):
        for qualities, expected in _shaped(skeleton, bones, axes):
            found, worth = assigned(skeleton, bones, qualities + signs, expected)
            if worth > MIN_WORTH and (stood := _whole(skeleton, bones, found)) and stood.is_at_rest:
                options.append((worth + CONVENTION_BONUS * (axes[0, 0] > 0.9 and axes[:, 2].sum() > 0), stood))
            elif worth < MIN_WORTH / 2:
                break
    options = [each for each in options if _is_head_first(skeleton, bones, each[1])]
    return max(options, key=lambda each: each[0])[1] if options else None


def _is_head_first(skeleton: Skeleton, bones: OwnBones, stood: Stance) -> bool:
    """On legs alone, a tail passes for a neck, so the facing or a name such as "Head" must tell the two ends apart."""
    if len(skeleton.limbs("arm")) or bones.hints.facing:
        return True
    named, limbs = bones.named(skeleton), skeleton.limbs()
    own = (bones.joints[named] - bones.joints[stood.found[limbs]].mean(0)) @ stood.trunk[:, 1]
    usual = skeleton.joints[:, 1] - skeleton.joints[limbs, 1].mean()
    return bool(((named >= 0) * own) @ usual > 0)


def _whole(skeleton: Skeleton, bones: OwnBones, found: np.ndarray) -> Stance | None:
    return stance(skeleton, bones, found) if is_whole(skeleton, found) else None


def _signs(skeleton: Skeleton, bones: OwnBones) -> np.ndarray:
    """Return what holds for the qualities (K, J) in any pose: names, wrists, and that a bare leaf may be a mere end."""
    signs = DOUBTED_NAME * (bones.named(skeleton)[:, None] == np.arange(len(bones)))
    signs[skeleton.close_ups] += WRIST * wrists(bones)
    return signs - END_SITE * (bones.is_leaf & bones.is_bare) * ~skeleton.in_foot[:, None]


def _off_side(skeleton: Skeleton, bones: OwnBones, leftwards: np.ndarray) -> np.ndarray:
    """Mark the pairs (K, J) that are on opposite sides, or that put a bone of the middle on a side, like an ear."""
    sides, own = np.sign(skeleton.joints[:, :1]), np.sign(leftwards) * (np.abs(leftwards) > MIDLINE * bones.size)
    return (own != 0) & (own != sides)


def _shaped(skeleton: Skeleton, bones: OwnBones, axes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for some builds, the qualities (K, J) by nearness to the reference pose along `axes`, and its joints."""
    joints = bones.joints @ axes
    low, high = (each(joints[bones.moves], 0) for each in (np.min, np.max))
    joints = joints - ((low[0] + high[0]) / 2, np.median(joints[bones.moves, 1]), low[2])
    is_off_side = _off_side(skeleton, bones, joints[:, 0])
    reference = skeleton.joints - (0, np.median(skeleton.joints[:, 1]), skeleton.joints[:, 2].min())
    for legs, headroom in product(LEGS, HEADROOMS):
        expected = reference - np.outer((1 - legs) * reference[:, 2].clip(max=reference[0, 2]), (0, 0, 1))
        expected *= (1 - headroom) * (high[2] - low[2]) / expected[:, 2].max()
        distances = cdist(expected, joints)
        # Arms may be held in any way, so their joints are only expected at their distance from the shoulder.
        for arm in skeleton.limbs("arm"):
            inwards = np.maximum((expected[arm, 0] - joints[:, 0]) * np.sign(reference[arm, 0]), 0)
            for bone in np.flatnonzero(skeleton.subtrees[arm])[1:]:
                distances[bone] = np.abs(distances[arm] - lengths(expected[bone] - expected[arm])) + 2 * inwards
        yield 1 - distances / (LOOSE_REACH * bones.size) - is_off_side, expected


def _ways_to_stand(bones: OwnBones) -> list[np.ndarray]:
    """Return the lefts, backs and ups (3, 3) that the hierarchy's symmetry and the hints allow, with an axis up."""
    sizes, reach = bones.below.sum(1), lengths(bones.joints - bones.joints[bones.parents])
    keys = np.column_stack([depths(bones.parents), sizes])
    # Twins are as deep as each other, have as many bones below them, and are about as far from their parents.
    alike = (keys == keys[:, None]).all(2) & (np.abs(reach - reach[:, None]) <= 0.15 * reach) & bones.moves
    one, other = np.triu(alike, 1).nonzero()
    across = (bones.joints[one] - bones.joints[other]) * sizes[one, None]
    across = across[lengths(across).argsort()[-MAX_PAIRS:]]
    if not across.any():
        return []
    cosines = unit(across) @ unit(across).T
    agreeing = np.sign(cosines) * (np.abs(cosines) > np.cos(PARALLEL))
    normal = unit(agreeing[(np.abs(agreeing) @ lengths(across)).argmax()] @ across)
    ups = [up for up in np.vstack([np.eye(3), -np.eye(3)]) if abs(up @ normal) < 0.5]
    lefts = [(sign * unit(normal - (normal @ up) * up), up) for up in ups for sign in (1, -1)]
    ways = [np.column_stack([left, np.cross(up, left), up]) for left, up in lefts]
    facing, up = direction(bones.hints.facing), direction(bones.hints.up)
    return [way for way in ways if -way[:, 1] @ facing >= facing @ facing / 2 and way[:, 2] @ up >= up @ up / 2]
