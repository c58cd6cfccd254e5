"""Tell a hand's fingers by their places."""

import numpy as np

from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.hierarchy import depths
from dilo_backend.model.skeleton import Skeleton
from dilo_backend.registration.own.bones import OwnBones

# A finger's first bone that starts within this share of the way from the wrist to its last is a bone of the palm.
PALM = 0.35


def with_fingers(skeleton: Skeleton, bones: OwnBones, found: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Return a match (K,) with the details of each hand that has none yet, which lie in order along `back` (3,)."""
    found = found.copy()
    for hand in skeleton.close_ups:
        fingers = np.flatnonzero(skeleton.parents == hand)
        if found[hand] < 0 or (found[skeleton.subtrees[hand] & skeleton.is_detail] >= 0).any():
            continue
        wrist, chains = bones.joints[found[hand]], _chains(bones, found[hand])
        # One chain alone is a mitten, or something that is held.
        if len(chains) < 2:
            continue
        chains.sort(key=lambda chain: bones.joints[chain[-2:]].mean(0) @ back)
        for number, finger in enumerate(fingers[skeleton.joints[fingers, 1].argsort()][: len(chains)]):
            own, links = chains[number], np.flatnonzero(skeleton.subtrees[finger])
            reach = lengths(bones.joints[own] - wrist)
            own = own[reach > (PALM if number else 1e-2) * reach[-1]][: len(links)]
            found[links[: len(own)]] = own
    return found


def _chains(bones: OwnBones, hand: int) -> list[np.ndarray]:
    """Return the unbranched chains of two bones or more that end the hand's subtree."""
    members = bones.below[bones.fellows(hand)].any(0) & bones.moves
    levels, is_leaf = depths(bones.parents), members & ((bones.below & members).sum(1) == 1)
    single = members & ((bones.below & is_leaf).sum(1) == 1) & (np.arange(len(bones)) != hand)
    chains = (np.flatnonzero(bones.below[:, leaf] & single) for leaf in np.flatnonzero(is_leaf))
    return [chain[levels[chain].argsort()] for chain in chains if len(chain) > 1]
