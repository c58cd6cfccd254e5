"""The ways in which a mesh may stand, as rotations whose columns are its left, back and up."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.geometry.rotations import vector_to_rotation

QUARTER_TURNS = torch.from_numpy(Rotation.create_group("O").as_matrix()).float()
# Up along +Z, +Y, -Y, -Z, +X and -X.
UP_AXES = torch.from_numpy(
    Rotation.from_euler("XY", [(0, 0), (270, 0), (90, 0), (180, 0), (0, 90), (0, 270)], degrees=True).as_matrix()
).float()
# Characters stand along an axis and mostly face along another, so a trunk that leans or twists by less than
# this is taken for posture. Leaning is in the pose and never tilts the floor.
UP_TOLERANCE = np.radians(40)
FACING_TOLERANCE = np.radians(12)


def yaw(angles: Tensor) -> Tensor:
    """Rotations (..., 3, 3) about Z."""
    return vector_to_rotation(angles[..., None] * angles.new_tensor([0, 0, 1]))


def principal_axes(points: Tensor) -> Tensor:
    axes = torch.linalg.eigh(points.T.cov()).eigenvectors
    return axes * axes.det().sign()


def spreads(points: np.ndarray) -> np.ndarray:
    """Return the standard deviations (3,) of points (P, 3) along their principal axes, the least first."""
    return np.sqrt(np.linalg.eigvalsh(np.cov(points.T)).clip(0))


def stance(trunk: Tensor) -> Tensor:
    """The axes of the floor under a body whose trunk is turned by `trunk`."""
    up = _snapped(trunk[:, 2], UP_TOLERANCE)
    left = normalize(trunk[:, 0] - (trunk[:, 0] @ up) * up, dim=0)
    back = normalize(torch.linalg.cross(up, _snapped(left, FACING_TOLERANCE)), dim=0)
    return torch.stack([torch.linalg.cross(back, up), back, up], 1)


def _snapped(direction: Tensor, tolerance: float) -> Tensor:
    """The coordinate axis within `tolerance` of a direction, or else the direction itself."""
    nearest = direction.abs() == direction.abs().max()
    return direction.sign() * nearest if direction.abs().max() > np.cos(tolerance) else direction
