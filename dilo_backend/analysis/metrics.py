"""The paper's equations 9 to 11."""

import numpy as np
from scipy.spatial import KDTree

from dilo_backend.analysis.classify import fit_classifier


def centred(points: np.ndarray) -> np.ndarray:
    """Points (..., V, 3) about the middle of their bounding box, as the benchmark's published code has them."""
    return points - (points.min(-2, keepdims=True) + points.max(-2, keepdims=True)) / 2


def pmd(output: np.ndarray, truth: np.ndarray) -> float:
    """Equation 9: the mean squared distance between corresponding points (V, 3)."""
    return float(np.square(output - truth).sum(-1).mean())


def chamfer(output: np.ndarray, truth: np.ndarray) -> float:
    """Equation 10: the mean squared distance to the nearest point of the other set, summed over both directions."""
    ways = (output, truth), (truth, output)
    # Large leaves suit the baselines, whose points lie far from the other set.
    gaps = (KDTree(there, 64, balanced_tree=False).query(here)[0] for here, there in ways)
    return float(sum(np.square(gap).mean() for gap in gaps))


def predictivity(known: np.ndarray, known_labels: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> float:
    """E(factor | code): the share of codes that a linear classifier, taught by the known ones, labels rightly."""
    return float((fit_classifier(known, known_labels)(codes) == labels).mean())


def d_score(from_one_code: float, from_the_other: float) -> float:
    """Equation 11."""
    return abs(from_one_code - from_the_other)
