"""The paper's equations 9 to 11."""

import numpy as np
from scipy.spatial import KDTree

from dilo_backend.analysis.classify import fit_classifier


def centred(points: np.ndarray) -> np.ndarray:
    """Return points (..., V, 3) centred on their bounding box, as the benchmark's published code has them."""
    return points - (points.min(-2, keepdims=True) + points.max(-2, keepdims=True)) / 2


def pmd(output: np.ndarray, truth: np.ndarray) -> float:
    """Return the point-wise mesh distance, equation 9: the mean squared distance of corresponding points (V, 3)."""
    return float(np.square(output - truth).sum(-1).mean())


def chamfer(output: np.ndarray, truth: np.ndarray) -> float:
    """Return the Chamfer distance, equation 10: the mean squared nearest-neighbour distance, summed both ways."""
    ways = (output, truth), (truth, output)
    # Large leaves suit the baselines, whose points lie far from the other set.
    gaps = (KDTree(there, 64, balanced_tree=False).query(here)[0] for here, there in ways)
    return float(sum(np.square(gap).mean() for gap in gaps))


def predictivity(train_codes: np.ndarray, train_labels: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> float:
    """Return E(factor | code): the test accuracy of a linear classifier on codes (N, C)."""
    return float((fit_classifier(train_codes, train_labels)(codes) == labels).mean())


def d_score(from_one_code: float, from_the_other: float) -> float:
    """Return the D-score, equation 11: the difference between the two codes' predictivities."""
    return abs(from_one_code - from_the_other)
