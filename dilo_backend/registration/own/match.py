"""What each of a mesh's own bones follows, once some of them are matched with a skeleton's."""

from dataclasses import dataclass

import numpy as np

from dilo_backend.geometry.bones.hierarchy import nearest_marked, top_down
from dilo_backend.geometry.fields import lengths
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.own.bones import OwnBones

# A joint within this share of a limb bone's length from its axis lies on it, as a twist bone's does.
ON_AXIS = 0.08


@dataclass(frozen=True, eq=False)
class BoneMatch:
    """How a mesh's J own bones stand for a skeleton's K.

    `found` (K,) is the own bone that each of the skeleton's is, or -1. Each own bone turns with the skeleton's bone in
    `owners` (J,), or with none (-1) like a root on the floor. Its joint is carried by the own bone in `carriers` (J,),
    which is its parent unless that is in another part of the body, as for a foot that is parented to the root.
    `blends` (K, K) mix into each found bone's turn those of the missing ones that it stands for, as in a short back.
    """

    found: np.ndarray
    owners: np.ndarray
    carriers: np.ndarray
    blends: np.ndarray


def bone_match(
    skeleton: Skeleton, bones: OwnBones, found: np.ndarray, joints: np.ndarray, tails: np.ndarray
) -> BoneMatch:
    """Return the match, given the `joints` and `tails` (K, 3) of all the skeleton's bones."""
    known, parents = found >= 0, bones.parents
    owners, carriers = np.full(len(bones) + 1, -1), parents.copy()  # The last place serves the parent -1.
    owners[found[known]] = np.flatnonzero(known)
    is_matched, above_root = owners[:-1] >= 0, bones.below[:, found[0]]
    leads = found[nearest_marked(skeleton.parents, known)]
    leads_on = bones.below[:, found[known & ~skeleton.is_detail & ~skeleton.in_foot]].any(1)
    for bone in top_down(parents):
        inherited = owners[parents[bone]]
        if above_root[bone]:
            # A bone above the root's is part of the pelvis if it has skin, or if the legs or the spine hang from it.
            forks = leads_on[(parents == bone) & ~above_root].any()
            owners[bone] = 0 if is_matched[bone] or forks or (bones.has_skin[bone] and not bones.is_bare) else inherited
        elif is_matched[bone]:
            lead = leads[skeleton.parents[owners[bone]]]
            carriers[bone] = parents[bone] if inherited >= 0 and found[inherited] == lead else lead
        elif bones.is_bare or not bones.has_skin[bone] or (leads_on[bone] and inherited >= 0):
            owners[bone] = inherited
        else:
            owners[bone] = _owner_by_place(skeleton, bones, bone, inherited, known, joints, tails)
            carriers[bone] = parents[bone] if owners[bone] == inherited else found[owners[bone]]
    chains = np.where(skeleton.is_detail, "", skeleton.column("chain"))
    stands_for = (leads == found[:, None]) & (chains == chains[:, None]) & (chains != "")
    return BoneMatch(found, owners[:-1], carriers, (stands_for | np.eye(len(found), dtype=bool)).astype(np.float32))


def _owner_by_place(
    skeleton: Skeleton,
    bones: OwnBones,
    bone: int,
    inherited: int,
    known: np.ndarray,
    joints: np.ndarray,
    tails: np.ndarray,
) -> int:
    """Return the limb's bone that an unmatched one lies along; or else its parent's owner, or else the nearest bone."""
    along, points = tails - joints, np.stack([bones.joints[bone], bones.centres[bone]])[:, None]
    shares = np.einsum("pkc,kc->pk", points - joints, along) / np.square(along).sum(1).clip(1e-12)
    gaps = lengths(points - joints - shares.clip(0, 1)[..., None] * along)
    large = known & ~skeleton.is_detail
    lies_on = large & skeleton.in_limb & (gaps[0] < ON_AXIS * lengths(along)) & (shares[1] > ON_AXIS)
    if inherited >= 0:
        # Twist bones are often parented to the bone above the one that they lie along, and never to one below it.
        lies_on &= skeleton.subtrees[inherited] & (inherited > 0)
    among = lies_on if lies_on.any() or inherited >= 0 else large
    return int(np.where(among, gaps[1], np.inf).argmin()) if among.any() else inherited
