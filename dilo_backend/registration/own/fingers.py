"""Tell a hand's fingers by their names, or else by their places."""

import numpy as np

from dilo_backend.geometry.fields import lengths
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.own.bones import OwnBones

# A finger's first bone that starts within this share of the way from the wrist to its last is a bone of the palm.
# A thumb is one only if it starts at the wrist.
PALM, PALM_OF_THUMB = 0.35, 0.01
# A bone that is shorter than this share of its parent is no forearm.
SHORT_HAND = 0.5


def with_fingers(skeleton: Skeleton, bones: OwnBones, found: np.ndarray, named: np.ndarray) -> np.ndarray:
    """Return a match (K,) with the details of each hand, of which the first is the thumb.

    The `named` bones (K,) only tell which finger a chain is, since rigs number a finger's bones in many ways.
    """
    found = found.copy()
    for hand in (hand for hand in skeleton.close_ups if found[hand] >= 0):
        fingers, wrist = np.flatnonzero(skeleton.parents == hand).tolist(), bones.joints[found[hand]]
        within = bones.below[bones.fellows(found[hand])].any(0) & (np.arange(len(bones)) != found[hand])
        chains = [chain[within[chain]] for chain in bones.chains if within[chain].any()]
        own: dict[int, np.ndarray] = {}
        for finger in fingers:
            names = named[skeleton.subtrees[[finger, skeleton.twins[finger]]].any(0)]
            own.update((finger, chain) for chain in chains if np.isin(chain, names).any())
        for finger, chain in (own or dict(zip(fingers, _from_the_thumb(bones, wrist, chains), strict=False))).items():
            links, reach = np.flatnonzero(skeleton.subtrees[finger]), lengths(bones.joints[chain] - wrist)
            kept = chain[reach > (PALM_OF_THUMB if finger == fingers[0] else PALM) * reach[-1]][: len(links)]
            found[links[: len(kept)]] = kept
    return found


def wrists(bones: OwnBones) -> np.ndarray:
    """Mark the bones (J,) at which three chains or more part, as fingers do."""
    marks = np.zeros(len(bones), bool)
    tops = np.array([chain[0] for chain in bones.chains if len(chain) > 1], int)
    for fork in np.unique(bones.parents[tops]):
        if fork >= 0 and len(own := tops[bones.parents[tops] == fork]) > 2:
            palm = [top for top in own if bones.fellows(top)[own].sum() > 2]
            marks[palm] = True
            # Bones of a palm start at the wrist, unless a short bone of the hand leads to them.
            own_length, above = lengths(bones.joints[[own[0], bones.parents[fork]]] - bones.joints[fork])
            marks[fork] = not palm or own_length < SHORT_HAND * above
    return marks


def _from_the_thumb(bones: OwnBones, wrist: np.ndarray, chains: list[np.ndarray]) -> list[np.ndarray]:
    """Return the chains that are fingers, in order. One alone is a mitten, or something that is held."""
    chains = [chain for chain in chains if len(chain) > 1]
    if len(chains) < 2:
        return []
    tips = np.array([bones.joints[chain[-2:]].mean(0) for chain in chains])
    thumb = lengths(tips - wrist).argmin()
    across = tips - tips[thumb]
    along = (tips - wrist).sum(0) / np.linalg.norm((tips - wrist).sum(0)).clip(1e-12)
    return [chains[each] for each in lengths(across - np.outer(across @ along, along)).argsort()]
