"""One closed, skinned surface around a four-legged skeleton, in metres. Z is up, and it faces -Y."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dilo_backend.data.thin import thinned_to
from dilo_backend.datasets.bodies.figure import Figure
from dilo_backend.geometry.graph import adjacency, unique_edges

Point = tuple[float, float, float]


class Bone(NamedTuple):
    """Flesh that tapers from one end to the other."""

    parent: str
    start: Point
    end: Point
    radii: tuple[float, float]


# The right side mirrors the left.
LEFT_BONES = {
    "Pelvis": Bone("", (0, 0.3, 0.64), (0, 0.05, 0.62), (0.14, 0.145)),
    "Belly": Bone("Pelvis", (0, 0.05, 0.62), (0, -0.15, 0.61), (0.145, 0.16)),
    "Chest": Bone("Belly", (0, -0.15, 0.61), (0, -0.32, 0.63), (0.16, 0.14)),
    "Nape": Bone("Chest", (0, -0.36, 0.68), (0, -0.54, 0.88), (0.1, 0.07)),
    "Skull": Bone("Nape", (0, -0.56, 0.91), (0, -0.79, 0.88), (0.09, 0.035)),
    "Jaw": Bone("Skull", (0, -0.59, 0.85), (0, -0.75, 0.79), (0.04, 0.022)),
    "LeftEar": Bone("Skull", (0.05, -0.54, 0.97), (0.09, -0.52, 1.07), (0.03, 0.018)),
    "TailBase": Bone("Pelvis", (0, 0.41, 0.7), (0, 0.62, 0.68), (0.04, 0.03)),
    "TailTip": Bone("TailBase", (0, 0.62, 0.68), (0, 0.84, 0.62), (0.03, 0.02)),
    "LeftUpperFore": Bone("Chest", (0.1, -0.3, 0.58), (0.11, -0.27, 0.34), (0.075, 0.045)),
    "LeftLowerFore": Bone("LeftUpperFore", (0.11, -0.27, 0.34), (0.11, -0.29, 0.1), (0.045, 0.032)),
    "LeftForePaw": Bone("LeftLowerFore", (0.11, -0.29, 0.1), (0.11, -0.34, 0.035), (0.032, 0.036)),
    "LeftUpperHind": Bone("Pelvis", (0.1, 0.3, 0.6), (0.115, 0.24, 0.38), (0.095, 0.055)),
    "LeftLowerHind": Bone("LeftUpperHind", (0.115, 0.24, 0.38), (0.115, 0.36, 0.19), (0.055, 0.034)),
    "LeftHindPaw": Bone("LeftLowerHind", (0.115, 0.36, 0.19), (0.115, 0.31, 0.035), (0.034, 0.036)),
}
# Fine enough for the ears, and to part the jaw from the muzzle.
VOXEL = 0.014
SMOOTHING_ROUNDS, BLENDING_ROUNDS = 8, 14


def quadruped(vertex_count: int) -> Figure:
    return fleshed(LEFT_BONES, np.array([-0.25, -0.9, -0.05]), np.array([0.25, 0.92, 1.15]), vertex_count)


def fleshed(left_bones: dict[str, Bone], low: np.ndarray, high: np.ndarray, vertex_count: int) -> Figure:
    """Return the skinned surface around bones and their mirror images, which lie between two corners."""
    bones = dict(left_bones)
    for name, (parent, start, end, radii) in left_bones.items():
        if name.startswith("Left"):
            mirrored = (-start[0], *start[1:]), (-end[0], *end[1:])
            bones[name.replace("Left", "Right")] = Bone(parent.replace("Left", "Right"), *mirrored, radii)
    names = list(bones)
    cells = np.moveaxis(np.indices(np.ceil((high - low) / VOXEL).astype(int)), 0, -1)
    corners, faces = voxel_surface(_distances(low + VOXEL * (cells + 0.5), list(bones.values())).min(-1) < 0)
    edges = unique_edges(faces)
    linked = adjacency(edges, np.ones(len(edges)), len(corners))
    mean = sparse.diags_array(1 / linked.sum(1)) @ linked
    vertices = low + VOXEL * corners
    for _ in range(SMOOTHING_ROUNDS):
        vertices = mean @ vertices
    weights = np.eye(len(bones))[_distances(vertices, list(bones.values())).argmin(-1)]
    for _ in range(BLENDING_ROUNDS):
        weights = mean @ weights
    kept, faces = thinned_to(vertices, faces, vertex_count)
    joints = np.array([bone.start for bone in bones.values()], float)
    parents = [names.index(bone.parent) if bone.parent else -1 for bone in bones.values()]
    return Figure(vertices[kept], faces, joints, weights[kept], names, parents)


def _distances(points: np.ndarray, bones: list[Bone]) -> np.ndarray:
    """How far (..., K) points (..., 3) lie outside each bone's flesh."""
    distances = []
    for bone in bones:
        offsets, axis = points - bone.start, np.subtract(bone.end, bone.start)
        along = (offsets @ axis / (axis @ axis)).clip(0, 1)
        gap = np.linalg.norm(offsets - along[..., None] * axis, axis=-1)
        distances.append(gap - np.interp(along, (0, 1), bone.radii))
    return np.stack(distances, -1)


def voxel_surface(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners (V, 3) and outward triangles (F, 3) between the voxels that are inside and those that are not."""
    quads = []
    for axis in range(3):
        along, across, up = np.roll(np.eye(3, dtype=int), -axis, 0)
        square = along + np.array([0 * up, across, across + up, up])
        steps = np.diff(inside.astype(int), axis=axis)
        quads += [np.argwhere(steps == -1)[:, None] + square, np.argwhere(steps == 1)[:, None] + square[::-1]]
    corners, numbers = np.unique(np.concatenate(quads).reshape(-1, 3), axis=0, return_inverse=True)
    return corners, numbers.reshape(-1, 4)[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
