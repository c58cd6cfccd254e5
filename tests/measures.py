import numpy as np


def pose_error(result, truth):
    """Mean vertex distance with each frame's overall shift removed, as a share of the height."""
    miss = result - truth
    return np.linalg.norm(miss - miss.mean(1, keepdims=True), axis=-1).mean() / np.ptp(truth[0], axis=0).max()
