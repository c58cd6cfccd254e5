"""A small mesh that stands for a skeleton without one, so that it can be a source like any other."""

from itertools import combinations

import numpy as np

_GOLDEN = (1 + 5**0.5) / 2
# An icosahedron, whose lowest point hardly changes as it rolls.
_BALL = np.array([np.roll((0, a, b * _GOLDEN), turn) for turn in range(3) for a in (-1, 1) for b in (-1, 1)])
_BALL /= np.hypot(1, _GOLDEN)
_BALL_FACES = [
    (a, b, c) if np.linalg.det(_BALL[[a, b, c]]) > 0 else (a, c, b)
    for a, b, c in combinations(range(12), 3)
    if (_BALL[[a, b, c]] @ _BALL[[a, b, c]].T).min() > 0
]
_TUBE_FACES = [face for a, b in ((12, 13), (13, 14), (14, 15), (15, 12)) for face in ((a, b, b + 4), (a, b + 4, a + 4))]
# Each bone has a block of vertices: a ball at its joint, and then a tube from its parent's joint.
BLOCK = 20
# As shares of the skeleton's size: how far a sole lies below the joint of the toes, and a back behind the hips.
THINNEST, THICKEST = 0.012, 0.06


def stick_figure(parents: np.ndarray, joints: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return vertices (V, 3), triangles (F, 3) and the one bone (V,) that each vertex follows.

    `parents` (J,) is -1 for a root, and `joints` (J, 3) are the bones' heads. The more of the skeleton hangs from a
    bone, the thicker it is. The triangles and bones depend on `parents` alone.
    """
    joints, count = np.asarray(joints, float), len(parents)
    above = np.where(np.asarray(parents) < 0, np.arange(count), parents)
    along = joints - joints[above]
    lengths = np.linalg.norm(along, axis=1)
    borne, rising = np.zeros(count), lengths
    for _ in range(count):
        rising = np.bincount(above, rising * (above != np.arange(count)), count)
        borne += rising
    size = np.ptp(joints, axis=0).max() or 1.0
    radii = size * np.maximum(THICKEST * np.sqrt(borne / (lengths.sum() or 1)), THINNEST)[:, None, None]

    along = np.where(lengths[:, None] > 0, along / lengths[:, None].clip(1e-30), (0, 0, 1))
    across = np.cross(along, np.eye(3)[np.abs(along).argmin(1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    ring = 0.75 * radii * np.stack([across, np.cross(along, across), -across, -np.cross(along, across)], 1)
    vertices = np.hstack([joints[:, None] + radii * _BALL, joints[above, None] + ring, joints[:, None] + ring])
    faces = np.array(_BALL_FACES + _TUBE_FACES) + BLOCK * np.arange(count)[:, None, None]
    bones = np.where(np.arange(BLOCK) < len(_BALL), np.arange(count)[:, None], above[:, None])
    return vertices.reshape(-1, 3).astype(np.float32), faces.reshape(-1, 3), bones.ravel()


def stick_joints(vertices: np.ndarray) -> np.ndarray:
    """Return the joints (J, 3) of a stick figure's vertices (V, 3) in any pose."""
    return vertices.reshape(-1, BLOCK, 3)[:, : len(_BALL)].mean(1)
