"""A mesh with the skeleton that moves it."""

__lazy_modules__ = ["scipy"]

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from blender_addon.shared.stick_figure import BLOCK, stick_figure
from dilo_backend.errors import InputError
from dilo_backend.geometry.bones.hierarchy import depths


@dataclass(frozen=True, eq=False)
class Skin:
    """Vertices (V, 3) and triangles (F, 3) in the rest pose, and J bones in any order.

    `parents` (J,) is -1 for a root. `joints` (J, 3) are the bones' origins, in the space of the vertices. The skin
    `weights` (V, J), sparse or dense, are scaled to sum to one for each vertex that has any.
    """

    vertices: np.ndarray
    faces: np.ndarray
    names: tuple[str, ...]
    parents: np.ndarray
    joints: np.ndarray
    weights: sparse.csr_array

    def __post_init__(self) -> None:
        count, parents, joints = len(self.names), np.asarray(self.parents), np.asarray(self.joints, np.float32)
        if parents.shape != (count,) or parents.dtype.kind != "i" or ((parents < -1) | (parents >= count)).any():
            raise InputError(f"A skin needs a parent from -1 to {count - 1} for each of its {count} bones")
        try:
            depths(parents)
        except ValueError as problem:
            raise InputError(f"In a skin, {problem}") from problem
        if joints.shape != (count, 3) or not np.isfinite(joints).all():
            raise InputError(f"A skin needs a joint of three finite coordinates for each of its {count} bones")
        weights = sparse.csr_array(self.weights).astype(np.float32)
        if weights.shape != (len(self.vertices), count) or not (np.isfinite(weights.data) & (weights.data >= 0)).all():
            raise InputError(f"A skin needs weights of 0 or more for {len(self.vertices)} vertices and {count} bones")
        weights = sparse.csr_array(sparse.diags_array(1 / weights.sum(1).clip(1e-30)) @ weights)
        for key, value in {"parents": parents.astype(int), "joints": joints, "weights": weights}.items():
            object.__setattr__(self, key, value)

    @staticmethod
    def bare(names: tuple[str, ...], parents: np.ndarray, joints: np.ndarray) -> "Skin":
        """Return a skeleton that has no mesh, with its stick figure for one."""
        vertices, faces, bones = stick_figure(parents, joints)
        return Skin(vertices, faces, names, parents, joints, sparse.eye_array(len(names), format="csr")[bones])

    @property
    def influences(self) -> tuple[np.ndarray, np.ndarray]:
        """Each vertex's bones and their weights (V, N), filled up with zeros."""
        counts = np.diff(self.weights.indptr)
        filled = np.arange(counts.max(initial=1)) < counts[:, None]
        bones, weights = np.zeros(filled.shape, np.int32), np.zeros(filled.shape, np.float32)
        bones[filled], weights[filled] = self.weights.indices, self.weights.data
        return bones, weights

    @cached_property
    def is_bare(self) -> bool:
        """Whether the mesh is only the skeleton's stick figure."""
        fits = len(self.vertices) == BLOCK * len(self.names)
        return fits and np.array_equal(self.faces, stick_figure(self.parents, self.joints)[1])


def skin_weights(bones: np.ndarray, weights: np.ndarray, count: int) -> sparse.csr_array:
    """Return weights (V, count) from each vertex's bones (V, N), which may repeat, and their weights (V, N)."""
    if bones.ndim != 2 or bones.shape != weights.shape or bones.dtype.kind not in "iu":
        raise InputError("A skin needs integer bones and their weights, both of shape (vertices, influences)")
    rows, places = weights.nonzero()
    columns = bones[rows, places]
    if ((columns < 0) | (columns >= count)).any():
        raise InputError(f"A skin has weights on bones outside its 0 to {count - 1}")
    return sparse.csr_array((weights[rows, places], (rows, columns)), shape=(len(bones), count))
