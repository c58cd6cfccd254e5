"""The plane in which a surface best mirrors itself. Lengths are in root-mean-square radii of its samples."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from dilo_backend.geometry.surface import unit

STEPS, DAMPING = 5, 2e-3
# One sample in so many looks for its mirror image.
STRIDE = 15
# The distance that unit normals count for in finding a twin, and in judging one.
MATCHING, JUDGING = 0.25, 0.08
# A twin that is off by the first has little say in a step, and by the second counts as half missing.
OUTLIER, MISSING = 0.12, 0.04
# A surface with no more than this misfit is symmetric, but for a hairdo or a prop.
SYMMETRIC = 0.5


@dataclass(frozen=True)
class Planes:
    """G planes, with the points x where `normals @ x == offsets`. Of the surface, `misfits` (G,) has no twin."""

    normals: np.ndarray
    offsets: np.ndarray
    misfits: np.ndarray


def mirror_planes(points: np.ndarray, normals: np.ndarray, guesses: np.ndarray, origin: np.ndarray) -> Planes:
    """Return the planes that point-to-plane ICP reaches from those through `origin` with the normals `guesses` (G, 3).

    The samples (S, 3) must be in a random order.
    """
    centre, radius = points.mean(0), np.linalg.norm(points.std(0))
    points = (points - centre) / radius
    tree = KDTree(np.hstack([points, MATCHING * normals]), balanced_tree=False)
    probes, facings = points[: len(points) // STRIDE + 1], normals[: len(points) // STRIDE + 1]
    across, offsets = guesses[:, None], (guesses @ (origin - centre) / radius)[:, None]
    for _ in range(STEPS):
        heights = (np.vecdot(across, probes) - offsets)[..., None]
        images, turned = probes - 2 * heights * across, facings - 2 * np.vecdot(across, facings)[..., None] * across
        twins = tree.query(np.dstack([images, MATCHING * turned]))[1]
        theirs = normals[twins]
        gaps = np.vecdot(images - points[twins], theirs)
        misses = np.square(gaps) + JUDGING**2 * np.square(turned - theirs).sum(2)
        slopes = np.vecdot(across, theirs)[..., None]
        by_normal = slopes * probes + heights * theirs
        rates = 2 * np.dstack([np.vecdot(by_normal, across)[..., None] * across - by_normal, slopes])
        pulls = rates.mT / (1 + misses[:, None] / OUTLIER**2) ** 2 / len(probes)
        steps = -np.linalg.solve(pulls @ rates + DAMPING * np.eye(4), pulls @ gaps[..., None]).mT
        across, offsets = unit(across + steps[..., :3]), offsets + steps[..., 3]
    misfits = (misses / (misses + MISSING**2)).mean(1)
    return Planes(across[:, 0], radius * offsets[:, 0] + across[:, 0] @ centre, misfits)
