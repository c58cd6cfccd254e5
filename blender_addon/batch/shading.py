"""Morph normals that blend into those of the animated surface.

A viewer mixes the keys' normals by the keys' weights. An exporter gives each key the normals of its own shape, but
a compact key alone is no pose, so their mix shades wrongly. Here they are fitted to the poses instead.
"""

import numpy as np

from .glb import Glb

# As a share of a key's mean squared weight. It keeps keys that always move together from cancelling with large normals.
RIDGE = 1e-4
# Frames at a time.
BLOCK = 32


def fit_morph_normals(glb: Glb, mesh: int, weights: np.ndarray) -> None:
    """Correct the normals of the keys whose `weights` (T, K) change, by least squares over all frames."""
    moving = np.flatnonzero(np.ptp(weights, axis=0))
    if not len(moving):
        return
    weights, gram = weights.astype(np.float32), weights[:, moving].T @ weights[:, moving]
    solver = np.linalg.solve(gram + RIDGE * np.diag(gram.diagonal()), weights[:, moving].T).astype(np.float32)
    primitives = glb.tree["meshes"][mesh]["primitives"]
    # A mesh has a primitive for each material. Apart, their borders would shade as creases.
    starts = np.cumsum([0, *(glb.tree["accessors"][each["attributes"]["POSITION"]]["count"] for each in primitives)])
    faces = np.vstack(
        [
            glb.array(each["indices"]).reshape(-1, 3).astype(int) + at
            for each, at in zip(primitives, starts, strict=False)
        ]
    )
    (points, shifts), (normals, turns) = (_with_morphs(glb, primitives, name) for name in ("POSITION", "NORMAL"))
    smooth = np.unique(np.hstack([points, normals]).round(5), axis=0, return_inverse=True)[1].ravel()
    at_rest, corrections = _surface_normals(points, faces, smooth), np.zeros((len(moving), *points.shape), np.float32)
    for block in (slice(start, start + BLOCK) for start in range(0, len(weights), BLOCK)):
        poses = points + np.tensordot(weights[block], shifts, 1)
        wanted = np.stack([_carried(normals, at_rest, _surface_normals(pose, faces, smooth)) for pose in poses])
        corrections += np.tensordot(solver[:, block], wanted - normals - np.tensordot(weights[block], turns, 1), 1)
    for key, fitted in zip(moving, turns[moving] + corrections, strict=True):
        for primitive, own in zip(primitives, np.split(fitted, starts[1:-1]), strict=True):
            glb.change(primitive["targets"][key]["NORMAL"], own)


def _with_morphs(glb: Glb, primitives: list[dict], attribute: str) -> tuple[np.ndarray, np.ndarray]:
    """An attribute at rest (V, 3), and each key's change to it (K, V, 3)."""
    sets = ([glb.array(each[attribute]) for each in (own["attributes"], *own["targets"])] for own in primitives)
    joined = np.concatenate([np.stack(each) for each in sets], 1)
    return joined[0], joined[1:]


def _surface_normals(points: np.ndarray, faces: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Weighted by area (V, 3), and shared by vertices with the same number in `smooth`, as along a UV seam."""
    areas = np.cross(points[faces[:, 1]] - points[faces[:, 0]], points[faces[:, 2]] - points[faces[:, 0]])
    sums = np.stack([np.bincount(smooth[faces].ravel(), axis.repeat(3), len(points)) for axis in areas.T], 1)
    return (sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30))[smooth].astype(np.float32)


def _carried(normals: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The file's own normals, which may be custom, under the least turns that take `before` to `after`."""
    half = before + after
    along = 2 * (normals * half).sum(1, keepdims=True) / np.maximum(np.square(half).sum(1, keepdims=True), 1e-12)
    return normals - along * half + 2 * (normals * before).sum(1, keepdims=True) * after
