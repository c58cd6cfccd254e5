"""A mesh with the skeleton that moves it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Skin:
    """Vertices (V, 3) and triangles (F, 3) in the rest pose, and K bones, each listed after its parent.

    `parents` (K,) is -1 for a root. `joints` (K, 3) are the bones' origins, in the space of the vertices.
    `weights` (V, K) are the skin weights, which sum to one for each vertex.
    """

    vertices: np.ndarray
    faces: np.ndarray
    names: tuple[str, ...]
    parents: np.ndarray
    joints: np.ndarray
    weights: np.ndarray
