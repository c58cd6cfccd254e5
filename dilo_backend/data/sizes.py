"""A mesh's size is the square root of its area, which hardly changes with its pose."""

import numpy as np
import torch


def surface_sizes(frames: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the square root of the area (T,) of each frame (T, V, 3)."""
    corners = torch.from_numpy(faces.T.copy())
    sizes = []
    # Frames go last, where gathering and the arithmetic vectorise.
    for chunk in torch.tensor(frames).split(16):
        first, second, third = (chunk.permute(1, 2, 0).contiguous().index_select(0, corner) for corner in corners)
        (x, y, z), (u, v, w) = (second - first).unbind(1), (third - first).unbind(1)
        doubled = ((y * w - z * v).square() + (z * u - x * w).square() + (x * v - y * u).square()).sqrt()
        sizes.append((doubled.sum(0) / 2).sqrt())
    return torch.cat(sizes).numpy()
