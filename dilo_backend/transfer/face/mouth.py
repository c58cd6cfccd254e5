"""Which of the loose pieces in a mouth are teeth, and which jaw each part belongs to."""

import numpy as np
from scipy.spatial.distance import cdist

from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.fields import closest, ramp

# Only what lines the whole mouth is taller than this. Anything else belongs to one jaw.
JAW_HEIGHT = 35.0
# Teeth and gums touch the tongue, but less than this share of them does.
TONGUE_SHARE = 0.3
# No tongue is shorter than this share of its width.
TONGUE_LENGTH = 0.6
# A single tooth is narrower than the first length, and its middle is at least the second above the opposite one's.
TOOTH, BITE = 18.0, 9.0
# Gums lie within this of their teeth, and elsewhere the model's word counts this much.
GUM, MODEL_TRUST = 6.0, 0.02


def sort_mouth(
    clusters: Clusters, in_mouth: np.ndarray, on_jaw: np.ndarray, on_tongue: np.ndarray, lips_height: float
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the clusters (C,) that are teeth, and correct the model's word on how far each is `on_jaw`."""
    pieces, areas = clusters.pieces, clusters.areas
    on_jaw = np.where(in_mouth, ramp(on_jaw, 0.3, 0.7), on_jaw)
    lower, tongue, inside = (
        np.bincount(pieces, areas * each) / np.bincount(pieces, areas) for each in (on_jaw, on_tongue, in_mouth)
    )
    low, high = np.full((len(lower), 3), np.inf), np.full((len(lower), 3), -np.inf)
    np.minimum.at(low, pieces, clusters.centres)
    np.maximum.at(high, pieces, clusters.centres)
    one_jaw = (inside > 0.5) & ((high[:, 2] - low[:, 2] < JAW_HEIGHT) | (np.abs(lower - 0.5) > 0.4))
    single = one_jaw & ((high - low)[:, :2].max(1) < TOOTH)
    if single.any():
        lower[single] = _by_bite((low + high)[single] / 2, lower[single])
    heights, rows = (low + high)[:, 2] / 2, np.flatnonzero(one_jaw)
    if len(rows) > 1 and (lower[rows] > 0.5).all() and heights[top := rows[heights[rows].argmax()]] > lips_height:
        lower[top] = 0  # Small rows of teeth may both lie where the model has its lower ones.
    on_jaw = np.where(one_jaw[pieces], lower[pieces] > 0.5, on_jaw)
    shallow = (high - low)[:, 1] < TONGUE_LENGTH * (high - low)[:, 0]
    teeth = (single | (one_jaw & ((tongue < TONGUE_SHARE) | (lower < 0.5) | shallow)))[pieces]

    if teeth.any() and (soft := in_mouth & ~one_jaw[pieces]).any():
        # Gums go with the teeth that they hold, which know better than the model's.
        gaps, nearest = closest(clusters.centres[soft], clusters.centres[teeth])
        holding = areas[soft] * ramp(gaps, GUM, GUM / 2) * ramp(on_tongue[soft], 0.7, 0.3)
        masses, sums = MODEL_TRUST * areas, MODEL_TRUST * areas * on_jaw
        masses[soft] += holding
        sums[soft] += holding * on_jaw[teeth][nearest]
        on_jaw[soft] = ramp(clusters.spread(sums, masses, GUM), 0.3, 0.7)[soft]
    return teeth, on_jaw


def _by_bite(middles: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Whether each single tooth is a lower one: by its neighbours' heights, where there are two rows."""
    heights = np.where(cdist(middles[:, :2], middles[:, :2]) < TOOTH, middles[:, 2], np.nan)
    top, bottom = np.nanmax(heights, 1), np.nanmin(heights, 1)
    return np.where(top - bottom > BITE, middles[:, 2] < (top + bottom) / 2, guesses)
