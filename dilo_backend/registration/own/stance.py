"""Whether matched bones stand as their skeleton does, and which way they face."""

from dataclasses import dataclass

import numpy as np
import torch

from dilo_backend.data.hints import direction
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.rotations import nearest_rotation
from dilo_backend.geometry.surface import unit
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.own.bones import OwnBones

# Radians. The legs and trunk of a character that stands are this near to the reference pose's. A dog's are at twice
# that from a person's.
MAX_LEAN = 0.55
# As shares of the size: how far behind the ankles the feet must lie to overrule the sides that were given; and by
# how much, on average, the joints of a character that is not posed may miss their twins' mirror images.
BACKWARD_FEET, ASYMMETRY = 0.004, 0.025


@dataclass(frozen=True, eq=False)
class Stance:
    """The own bone (K,) `found` for each of a skeleton's, or -1, and the left, back and up (3, 3) of their `trunk`."""

    found: np.ndarray
    trunk: np.ndarray
    is_upright: bool
    is_symmetric: bool

    @property
    def is_at_rest(self) -> bool:
        return self.is_upright and self.is_symmetric


def is_whole(skeleton: Skeleton, found: np.ndarray) -> bool:
    """Return whether the root was found, and of each limb its first bone and one more."""
    limbs = skeleton.limbs()
    in_limbs = (skeleton.subtrees[limbs] & ~skeleton.is_optional & (found >= 0)).sum(1)
    return bool(found[0] >= 0 and (found[limbs] >= 0).all() and (in_limbs > 1).all())


def stance(skeleton: Skeleton, bones: OwnBones, found: np.ndarray) -> Stance:
    """Return the stance of a whole match, with left and right exchanged if that is how the character faces."""
    options = [found, found[skeleton.twins]]
    (trunk, lean), (other, other_lean) = fits = [_trunk(skeleton, bones.joints[each], each >= 0) for each in options]
    if (facing := direction(bones.hints.facing)).any() and (trunk[:, 1] @ facing) * (other[:, 1] @ facing) < 0:
        exchanged = trunk[:, 1] @ facing > 0
    elif (lean < MAX_LEAN) != (other_lean < MAX_LEAN):
        exchanged = other_lean < lean
    else:
        exchanged = lean < MAX_LEAN and _feet(skeleton, bones, found) @ trunk[:, 1] > BACKWARD_FEET * bones.size
    found, (trunk, lean) = options[int(exchanged)], fits[int(exchanged)]
    joints = (bones.joints[found] - bones.joints[found[0]]) @ trunk
    paired = (found >= 0) & (found[skeleton.twins] >= 0) & skeleton.in_limb & ~skeleton.is_optional
    misses = lengths(joints - joints[skeleton.twins] * (-1, 1, 1))[paired]
    is_upright = lean < MAX_LEAN and _limbs_lead_outwards(skeleton, joints, found >= 0)
    return Stance(found, trunk, is_upright, bool(misses.mean() < ASYMMETRY * bones.size))


def _trunk(skeleton: Skeleton, joints: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the rotation that best lays some long lines of the reference pose on joints (K, 3), and the worst angle.

    Lines across the limbs, along the legs and along the trunk point alike in all builds, however the arms are held.
    """
    each, lefts = np.eye(len(skeleton)), [limb for limb in skeleton.limbs() if not skeleton.is_right[limb]]
    ends = {limb: np.flatnonzero(skeleton.subtrees[limb] & known & ~skeleton.is_optional)[-1] for limb in lefts}
    sides, middles = each - each[skeleton.twins], each + each[skeleton.twins]
    lines = [sides[limb] + 0.05 * known[skeleton.twins[end]] * sides[end] for limb, end in ends.items()]
    lines += [middles[limb] - middles[lefts[0]] for limb in lefts[1:]]
    for leg in skeleton.limbs("leg"):
        lines.append(each[np.flatnonzero(skeleton.subtrees[leg] & known & ~skeleton.is_optional)[-1]] - each[leg])
    before, after = (unit(np.array(lines) @ places) for places in (skeleton.joints, joints))
    turn = nearest_rotation(torch.from_numpy(after.T @ before)).float().numpy()
    return turn, float(np.arccos((before @ turn.T * after).sum(1).min().clip(-1, 1)))


def _feet(skeleton: Skeleton, bones: OwnBones, found: np.ndarray) -> np.ndarray:
    """Return the mean offset (3,) of the feet's skin from the ankles."""
    feet = found[skeleton.column("foot") & (found >= 0)]
    areas = bones.below[feet] * bones.areas
    offsets = areas @ bones.centres - areas.sum(1, keepdims=True) * bones.joints[feet]
    return offsets.sum(0) / max(areas.sum(), 1e-12)


def _limbs_lead_outwards(skeleton: Skeleton, joints: np.ndarray, known: np.ndarray) -> bool:
    chains = (skeleton.subtrees[limb] & known & ~skeleton.is_optional for limb in skeleton.limbs())
    return all((np.diff(lengths(joints[chain] - joints[chain][0])) > 0).all() for chain in chains)
