"""Three ways to tell which own bone is which: by the names, by the network's binding, and by the hierarchy's shape."""

import numpy as np
from scipy.spatial.distance import cdist

from dilo_backend.data.hints import direction
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.hierarchy import depths
from dilo_backend.geometry.surface import unit
from dilo_backend.model.bone_names import named_bones
from dilo_backend.model.canonical import COINCIDENT, completed_joints, without_palm_bones
from dilo_backend.model.skeleton import Skeleton
from dilo_backend.registration.own.assign import assigned
from dilo_backend.registration.own.bones import OwnBones
from dilo_backend.registration.own.stance import Stance, is_whole, stance
from dilo_backend.registration.rig.rig import Rig

# As shares of the size, how far from its expected place a joint is no match: where the named joints or the network
# put it, and where the reference pose does.
REACH, LOOSE_REACH = 0.15, 0.3
# What a name adds to a match's quality: when the names make a sound skeleton, and when they do not. Rigs count the
# bones of a chain, such as the back, in many ways, so their names always count the lesser.
TRUSTED_NAME, DOUBTED_NAME = 3.0, 0.15
# A skeleton of another kind reaches less than this share of the greatest worth.
MIN_WORTH = 0.45
# Added to that share for facing -Y with Z up, or +Z with Y up. It decides only for a figure with no front of its own.
CONVENTION_BONUS = 0.01


def by_names(skeleton: Skeleton, bones: OwnBones) -> Stance | None:
    """Return the match that the names give, with its gaps filled, if it stands as the skeleton does."""
    named = _named(skeleton, bones)
    if not is_whole(skeleton, named) or not (stood := stance(skeleton, bones, named)).is_upright:
        return None
    named, joints = stood.found, bones.joints @ stood.trunk
    expected = completed_joints(skeleton, joints[named], named >= 0)
    trust = np.where(skeleton.column("chain") == "", TRUSTED_NAME, DOUBTED_NAME)
    qualities = 1 - cdist(expected, joints) / (REACH * bones.size) + trust[:, None] * _marks(named, bones)
    found = assigned(skeleton, bones, qualities, expected)[0]
    return _whole(skeleton, bones, np.where(skeleton.is_detail & ~np.isin(named, found), named, found))


def by_binding(skeleton: Skeleton, bones: OwnBones, guess: Rig) -> Stance | None:
    """Return the match whose joints, and whose skin on and below each bone, are most like the network's."""
    theirs = guess.weights[:, :-1] @ skeleton.subtrees.T
    shared = (bones.below @ (bones.shares.T @ theirs)).T
    either = (bones.shares.sum(1) @ theirs)[:, None] + bones.below @ bones.areas - shared
    distances = cdist(guess.joints, bones.joints) / (REACH * bones.size)
    qualities = shared / either.clip(1e-12) + (1 - distances) / 2 - 0.25
    qualities += DOUBTED_NAME * _marks(_named(skeleton, bones), bones)
    return _whole(skeleton, bones, assigned(skeleton, bones, qualities, guess.joints.numpy())[0])


def by_shape(skeleton: Skeleton, bones: OwnBones) -> Stance | None:
    """Return the match that is most like the reference pose in any way of standing, if it stands so."""
    hinted, reference = DOUBTED_NAME * _marks(_named(skeleton, bones), bones), skeleton.joints
    arms = skeleton.limbs("arm")
    # Arms may be held in any way, so their joints are only expected at their distance from the shoulder.
    in_arms = [(arm, bone) for arm in arms for bone in np.flatnonzero(skeleton.subtrees[arm])[1:]]
    options = []
    for axes in _ways_to_stand(bones):
        joints = bones.joints @ axes
        low, high = (each(joints[bones.moves], 0) for each in (np.min, np.max))
        scale = (high - low)[2] / np.ptp(reference[:, 2])
        middle = np.array([*np.median(joints[bones.moves, :2], 0), low[2]])
        middle[0] = (low + high)[0] / 2
        expected = middle + scale * (reference - (0, np.median(reference[:, 1]), reference[:, 2].min()))
        distances = cdist(expected, joints)
        for arm, bone in in_arms:
            astray = np.maximum((expected[arm, 0] - joints[:, 0]) * np.sign(reference[arm, 0]), 0)
            distances[bone] = np.abs(distances[arm] - lengths(expected[bone] - expected[arm])) + 2 * astray
        crossed = np.sign(reference[:, :1]) * (joints[:, 0] - middle[0]) < 0
        qualities = 1 - distances / (LOOSE_REACH * bones.size) - crossed + hinted
        found, worth = assigned(skeleton, bones, qualities, expected)
        options.append((worth + CONVENTION_BONUS * (axes[0, 0] > 0.9 and axes[:, 2].sum() > 0), found))
    worth, found = max(options, key=lambda each: each[0], default=(0, None))
    stood = _whole(skeleton, bones, found) if found is not None and worth > MIN_WORTH else None
    return stood if stood and stood.is_upright and stood.is_symmetric else None


def _whole(skeleton: Skeleton, bones: OwnBones, found: np.ndarray) -> Stance | None:
    return stance(skeleton, bones, found) if is_whole(skeleton, found) else None


def _named(skeleton: Skeleton, bones: OwnBones) -> np.ndarray:
    """Return the bones (K,) by their names alone. Controls that move no skin often have the same."""
    found = named_bones(skeleton, [name if moves else "" for name, moves in zip(bones.names, bones.moves, strict=True)])
    return without_palm_bones(skeleton, bones.joints, found, COINCIDENT * bones.size)[0]


def _marks(found: np.ndarray, bones: OwnBones) -> np.ndarray:
    return found[:, None] == np.arange(len(bones))


def _ways_to_stand(bones: OwnBones) -> list[np.ndarray]:
    """Return the lefts, backs and ups (3, 3) that the hierarchy's symmetry and the hints allow, with an axis up."""
    keys = np.column_stack([depths(bones.parents), bones.below.sum(1)])
    ups, reach = np.vstack([np.eye(3), -np.eye(3)]), lengths(bones.joints - bones.joints[bones.parents])
    # Twins are as deep as each other, have as many bones below them, and are as far from their parents.
    alike = (keys == keys[:, None]).all(2) & (np.abs(reach - reach[:, None]) <= 0.15 * reach) & bones.moves
    one, other = alike.nonzero()
    across = bones.joints[one] - bones.joints[other]
    normal = np.linalg.eigh(across.T @ across)[1][:, -1]
    lefts = [(sign * unit(normal - (normal @ up) * up), up) for up in ups[np.abs(ups @ normal) < 0.5] for sign in (1, -1)]
    ways = [np.column_stack([left, np.cross(up, left), up]) for left, up in lefts]
    facing, up = direction(bones.hints.facing), direction(bones.hints.up)
    return [way for way in ways if -way[:, 1] @ facing >= facing @ facing / 2 and way[:, 2] @ up >= up @ up / 2]
