"""What is known beforehand of a character that stands as modelled: it is upright, and mostly symmetric."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.data.hints import Hints, direction
from dilo_backend.geometry.axes import stance
from dilo_backend.geometry.mirror import SYMMETRIC, mirror_planes
from dilo_backend.geometry.rotations import nearest_rotation, rotation_between
from dilo_backend.model.rigged.canonical import aimed
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.prepare import Surface

# Enough to find a body's mirror to within a few tenths of a degree.
MIRROR_SAMPLES = 8000
# Radians. A standing trunk that is found this near to an axis stands along it.
UPRIGHT = 0.26
# On a surface of area one. Limbs whose joints are this far from their twins' images are posed, each in its own way.
ASYMMETRY = 0.04


def floor_axes(trunk: Tensor, hints: Hints) -> Tensor:
    """Return the left, back and up (3, 3) of the floor under a trunk, with the axes that the hints name exactly."""
    axes = stance(trunk)
    for column, axis in ((2, direction(hints.up)), (1, -direction(hints.facing))):
        if axis.any():
            axes = rotation_between(axes[:, column], torch.from_numpy(axis)) @ axes
    return axes


def standing(skeleton: Skeleton, surface: Surface, joints: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the floor's axes, the joints and the rotations of a character that stands as modelled.

    Its lean, the carriage of its head and the turn of its feet are its own, as they would be in an artist's rig.
    """
    trunk, hints = nearest_rotation(rotations[~skeleton.in_limb].sum(0)), surface.mesh.hints
    samples = surface.points[:MIRROR_SAMPLES], surface.normals[:MIRROR_SAMPLES]
    plane = mirror_planes(*samples, trunk.T[:1].numpy(), joints[~skeleton.in_limb].mean(0).numpy())
    if is_symmetric := plane.misfits[0] < SYMMETRIC:
        normal, offset = torch.from_numpy(plane.normals[0]).float(), float(plane.offsets[0])
        trunk = rotation_between(trunk[:, 0], normal) @ trunk
        images = (joints - 2 * (joints @ normal - offset)[:, None] * normal)[skeleton.twins]
        if (images - joints)[~skeleton.is_detail].norm(dim=1).max() < ASYMMETRY:
            reflection = torch.eye(3) - 2 * normal.outer(normal)
            joints = (joints + images) / 2
            rotations = nearest_rotation(rotations + reflection @ rotations[skeleton.twins] * torch.tensor([-1, 1, 1]))
    axes = floor_axes(trunk, hints)
    if is_symmetric and not hints.facing:
        # The mirror shows the facing exactly, also where it is only near an axis.
        left = normalize(trunk[:, 0] - (trunk[:, 0] @ axes[:, 2]) * axes[:, 2], dim=0)
        axes = axes if left @ axes[:, 0] > np.cos(0.02) else rotation_between(axes[:, 0], left) @ axes
    frame = axes if trunk[:, 2] @ axes[:, 2] > np.cos(UPRIGHT) else trunk
    return axes, joints, frame @ aimed(skeleton, joints @ frame, frame.T @ rotations, standing=True)
