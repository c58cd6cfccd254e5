"""The few points of a cloud that can touch a plane."""

import numpy as np

from dilo_backend.geometry.shell.visibility import even_directions


def extremes(points: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the points (P, 3) that lie furthest in `count` directions, among those of each label."""
    groups = np.split(order := labels.argsort(), np.flatnonzero(np.diff(labels[order])) + 1)
    directions = even_directions(count).astype(np.float32)
    return np.unique([each[(directions @ points[each].T).argmax(1)] for each in groups])
