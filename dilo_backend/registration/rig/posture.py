"""What is known beforehand of a character that stands as modelled: it is upright, and mostly symmetric."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.data.hints import Hints, direction
from dilo_backend.geometry.axes import stance
from dilo_backend.geometry.rotations import nearest_rotation, rotation_between
from dilo_backend.model.rigged.canonical import aimed
from dilo_backend.model.rigged.skeleton import Skeleton

# Lengths are for a surface of area one. A body is symmetric when this share lies within this of its mirror image.
MIRRORED_SHARE, MIRROR_GAP = 0.6, 0.008
MIRROR_PROBES, MIRROR_POINTS = 600, 20_000
# How far apart a point and its mirror image may be in each round of ICP.
MIRROR_REACHES = (0.06, 0.03, 0.02, 0.012, 0.01)
# Radians. A standing trunk that is found this near to an axis stands along it.
UPRIGHT = 0.26
# Limbs whose joints are this far from their twins' mirror images are posed, each in its own way.
ASYMMETRY = 0.04


def mirror_plane(points: np.ndarray, normal: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Return the normal and offset of the plane, near a guess, in which points (S, 3) mirror themselves; or None."""
    tree, probes, offset = KDTree(points[:MIRROR_POINTS], balanced_tree=False), points[:MIRROR_PROBES], normal @ origin
    for reach in MIRROR_REACHES:
        gaps, twins = tree.query(probes - 2 * np.outer(probes @ normal - offset, normal), distance_upper_bound=reach)
        if (near := np.isfinite(gaps)).mean() < MIRRORED_SHARE / 2:
            return None
        one, other = probes[near], points[np.asarray(twins)[near]]
        across, middles = one - other, (one + other) / 2
        centred = middles - middles.mean(0)
        # The best reflection, in closed form: along it pairs differ most, and their middles least.
        fitted = np.linalg.eigh(across.T @ across - 4 * centred.T @ centred)[1][:, -1]
        normal = fitted * np.sign(fitted @ normal)
        offset = float(middles.mean(0) @ normal)
    return (normal, offset) if (gaps < MIRROR_GAP).mean() > MIRRORED_SHARE else None


def floor_axes(trunk: Tensor, hints: Hints) -> Tensor:
    """Return the left, back and up (3, 3) of the floor under a trunk, with the axes that the hints name exactly."""
    axes = stance(trunk)
    for column, axis in ((2, direction(hints.up)), (1, -direction(hints.facing))):
        if axis.any():
            axes = rotation_between(axes[:, column], torch.from_numpy(axis)) @ axes
    return axes


def standing(
    skeleton: Skeleton, points: np.ndarray, joints: Tensor, rotations: Tensor, hints: Hints
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the floor's axes, the joints and the rotations of a character that stands as modelled.

    Its lean, the carriage of its head and the turn of its feet are its own, as they would be in an artist's rig.
    """
    trunk = nearest_rotation(rotations[~skeleton.in_limb].sum(0))
    if plane := mirror_plane(points, trunk[:, 0].numpy(), joints[~skeleton.in_limb].mean(0).numpy()):
        normal, offset = torch.from_numpy(plane[0]).float(), plane[1]
        trunk = rotation_between(trunk[:, 0], normal) @ trunk
        images = (joints - 2 * (joints @ normal - offset)[:, None] * normal)[skeleton.twins]
        if (images - joints)[~skeleton.is_detail].norm(dim=1).max() < ASYMMETRY:
            reflection = torch.eye(3) - 2 * normal.outer(normal)
            joints = (joints + images) / 2
            rotations = nearest_rotation(rotations + reflection @ rotations[skeleton.twins] * torch.tensor([-1, 1, 1]))
    axes = floor_axes(trunk, hints)
    if plane and not hints.facing:
        # The mirror shows the facing exactly, also where it is only near an axis.
        left = normalize(trunk[:, 0] - (trunk[:, 0] @ axes[:, 2]) * axes[:, 2], dim=0)
        axes = axes if left @ axes[:, 0] > np.cos(0.02) else rotation_between(axes[:, 0], left) @ axes
    frame = axes if trunk[:, 2] @ axes[:, 2] > np.cos(UPRIGHT) else trunk
    return axes, joints, frame @ aimed(skeleton, joints @ frame, frame.T @ rotations, standing=True)
