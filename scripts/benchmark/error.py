"""The measure that the docs and the tests use."""

import numpy as np


def pose_error(result: np.ndarray, truth: np.ndarray) -> float:
    """Mean vertex distance (T, V, 3) with each frame's overall shift removed, over the first frame's extent."""
    miss = result - truth
    return float(np.linalg.norm(miss - miss.mean(1, keepdims=True), axis=-1).mean() / np.ptp(truth[0], axis=0).max())
