"""Sharpen the skin weights of fingers, whose bones are about as short as the blur of the network's weights."""

import numpy as np

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.registration.rig.rig import Rig

# In bones' lengths from a joint: the skin passes from one bone to the next between these.
BLEND = (-0.4, 0.2)
# The chance that a joint is so far off that the network's weights tell better where the palm ends.
DOUBT = 0.05
# A finger's share of a vertex is divided by this power of its distance, so that fingers move one by one.
NEARNESS = 3


def with_sharp_fingers(rig: Rig) -> np.ndarray:
    """Return the clusters' weights (C, K + 1), with what fingers have shared out again by where their joints are."""
    skeleton, clusters, weights = rig.skeleton, rig.surface.clusters, rig.weights.copy()
    is_soft = (np.bincount(clusters.pieces, weights.max(1) < 1) > 0)[clusters.pieces]
    for hand in skeleton.close_ups:
        # A thumb starts inside the palm, so its joints do not tell its skin.
        firsts = np.flatnonzero((skeleton.parents == hand) & (skeleton.column("chain") != ""))
        fingers = [np.flatnonzero(skeleton.subtrees[first]) for first in firsts]
        found = weights[:, :-1] @ skeleton.subtrees[firsts].T
        own = np.flatnonzero(is_soft & found.any(1))
        if not len(own):
            continue
        found, palm = found[own], weights[own, hand]
        places = [_along(rig, bones, clusters.centres[own]) for bones in fingers]
        shares = found / np.transpose([distances + 1e-6 for distances, _ in places]) ** NEARNESS
        shares /= shares.sum(1, keepdims=True)
        beyond = np.vecdot(shares, np.transpose([past[:, 0] for _, past in places])).clip(DOUBT, 1 - DOUBT)
        on_fingers, on_palm = found.sum(1) * beyond, palm * (1 - beyond)
        total = (found.sum(1) + palm) / (on_fingers + on_palm)
        weights[own, hand] = total * on_palm
        for bones, share, (_, past) in zip(fingers, shares.T, places, strict=True):
            split = -np.diff(past[:, 1:], prepend=1, append=0)
            weights[np.ix_(own, bones)] = (total * on_fingers * share)[:, None] * split
    return weights


def _along(rig: Rig, bones: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances (N,) of points (N, 3) from a finger, and how far (N, B), from 0 to 1, they are past each joint."""
    joints = rig.joints.numpy()[bones]
    links, offsets = rig.tails.numpy()[bones] - joints, points[:, None] - joints
    shares = np.vecdot(offsets, links) / np.vecdot(links, links).clip(1e-12)
    distances = lengths(offsets - shares.clip(0, 1)[..., None] * links)
    nearest = distances.argmin(1)
    places = nearest + shares[np.arange(len(points)), nearest]
    return distances.min(1), ramp(places[:, None] - np.arange(len(bones)), *BLEND)
