"""Lay a skeleton's tree into a mesh's own, by dynamic programming over both hierarchies."""

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

from dilo_backend.geometry.bones.hierarchy import depths
from dilo_backend.geometry.fields import lengths
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.own.bones import OwnBones

# Only the bones with most skin beneath them can be a skeleton's large ones.
CANDIDATES = 160
# What a perfect match is worth: for the root and a limb's bones, and for the rest. So a limb's bones are never moved
# along, onto its twist bones, to make room for a collar bone.
MAIN, MINOR = 3.0, 1.0
# The cost of a bone that does not hang from its parent's match, as a share of its worth; and of a foot, or of a leg or
# a spine that hangs from the bone above its own, which are common.
DETACHED, DETACHED_FOOT, SIBLING = 1.2, 0.4, 0.2
# The cost of each own bone that is passed over, and of a length that is off by the character's size.
PASSED, STRETCH = 0.2, 4.0


def worths(skeleton: Skeleton) -> np.ndarray:
    """Return what a perfect match of each bone (K,) is worth. Details are matched apart."""
    is_main = (skeleton.in_limb & ~skeleton.is_optional) | (skeleton.parents < 0)
    return np.where(is_main, MAIN, MINOR) * ~skeleton.is_detail


def assigned(
    skeleton: Skeleton, bones: OwnBones, qualities: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the own bone (K,) for each of a skeleton's, or -1, and the share of the greatest worth that this has.

    `qualities` (K, J) are one for a perfect match and negative for one that is worse than none. The bones should be
    as long as they are between the `expected` joints (K, 3).
    """
    among = np.sort(np.argsort(-(bones.below @ bones.areas), kind="stable")[: min(bones.moves.sum(), CANDIDATES)])
    gains = worths(skeleton)[:, None] * qualities[:, among]
    while True:
        picks, total = _solved(skeleton, bones, among, gains, expected)
        # Branches are solved apart, so two may choose one bone. Twins then both give way, and else the worse match.
        own = np.where(picks < 0, -np.inf, gains[np.arange(len(picks)), picks])
        rank = np.where(skeleton.parents < 0, np.inf, own)
        rivals = (picks == picks[:, None]) & ~np.eye(len(picks), dtype=bool)
        yields = (rivals & (rank >= rank[:, None])).any(1) | (rivals[:, skeleton.twins].diagonal())
        yields |= bones.below[among[picks], among[picks[0]]] & (skeleton.parents >= 0)
        if not (yields := yields & (picks >= 0)).any():
            return _topped(skeleton, np.where(picks < 0, -1, among[picks])), total / worths(skeleton).sum()
        gains[yields, picks[yields]] = -np.inf


def _topped(skeleton: Skeleton, found: np.ndarray) -> np.ndarray:
    """Move the last match of a short chain, such as a back of two bones, to the chain's end if limbs hang from that.

    They are then turned as the source's are.
    """
    chains = skeleton.column("chain")
    for end in np.flatnonzero((chains != "") & (found < 0) & skeleton.subtrees[:, skeleton.limbs()].any(1)):
        links = np.flatnonzero((chains == chains[end]) & (found >= 0))
        if len(links) and end == np.flatnonzero(chains == chains[end])[-1]:
            found[[end, links[-1]]] = found[links[-1]], -1
    return found


def _solved(
    skeleton: Skeleton, bones: OwnBones, among: np.ndarray, gains: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return each bone's place (K,) `among` the candidates, or -1, with the greatest sum of `gains` less costs."""
    below = bones.below[np.ix_(among, among)]
    spans, levels = cdist(bones.joints[among], bones.joints[among]), depths(bones.parents)[among]
    passed = PASSED * (levels - levels[:, None] - 1)
    beside = bones.below[np.ix_(bones.parents[among], among)] & (bones.parents[among, None] >= 0)
    is_foot, large, detached = skeleton.column("foot"), ~skeleton.is_detail, DETACHED * worths(skeleton)
    limbs, chains = skeleton.limbs(), skeleton.column("chain")

    def children(bone: int) -> list[int]:
        return np.flatnonzero((skeleton.parents == bone) & large).tolist()

    def beneath(bone: int, anchor: int) -> np.ndarray:
        return sum((best(child, anchor)[0] for child in children(bone)), np.zeros(len(among)))

    @cache
    def best(bone: int, anchor: int) -> tuple[np.ndarray, np.ndarray]:
        """For each match of the nearest matched bone above, the worth of this one's subtree, and its match or -1."""
        may_be_beside = anchor == 0 or (bone in limbs and chains[anchor] != "")
        apart = DETACHED_FOOT if is_foot[bone] else np.where(beside & may_be_beside, SIBLING, detached[bone])
        costs = np.where(below.T, np.inf, np.where(below, passed, apart))
        costs += STRETCH * np.abs(spans - lengths(expected[bone] - expected[anchor])) / bones.size
        totals, without = gains[bone] + beneath(bone, bone) - costs, beneath(bone, anchor)
        return np.maximum(totals.max(1), without), np.where(totals.max(1) > without, totals.argmax(1), -1)

    totals, picks, anchors = gains[0] + beneath(0, 0), np.full(len(skeleton), -1), np.zeros(len(skeleton), int)
    picks[0] = totals.argmax()
    for bone in np.flatnonzero(large)[1:].tolist():
        parent = skeleton.parents[bone]
        anchors[bone] = parent if picks[parent] >= 0 else anchors[parent]
        picks[bone] = best(bone, int(anchors[bone]))[1][picks[anchors[bone]]]
    return picks, float(totals.max())
