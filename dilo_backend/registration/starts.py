"""The orientations that a fit starts from, and which of them go on."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.data.hints import Hints, direction
from dilo_backend.geometry.axes import QUARTER_TURNS, UP_AXES, principal_axes, yaw

# The encoders tolerate about half the angle between two of these.
FACINGS = 8
# Z up and facing -Y as in Blender, and Y up and facing +Z as in glTF, FBX and most OBJ files.
CONVENTIONS = UP_AXES[:2]
# A front and a back may fit about equally well. A fit that is upright by a convention, and one that also faces its
# way, wins unless it costs this much more.
UPRIGHT_FAVOUR = 1.3
FACING_FAVOUR = 1.25
CONVENTION_TOLERANCE = np.radians(35)
# A trunk may lean or twist this far from the axes that the user names.
HINT_TOLERANCE = np.radians(60)
# Starts within 40 degrees of each other tend to end alike, so a few other orientations go on instead.
ALIKE_TRACE = 2.53
REPEAT_PENALTY = 1.3


def ways_to_stand(points: Tensor) -> Tensor:
    """Return rotations (B, 3, 3) that may stand points (P, 3) upright: by the world's axes and by their own."""
    world_axes = (UP_AXES[:, None] @ yaw(torch.arange(FACINGS) * 2 * np.pi / FACINGS)).flatten(0, 1)
    return torch.cat([world_axes.to(points), principal_axes(points) @ QUARTER_TURNS.to(points)])


def agrees_with(hints: Hints, rotations: Tensor) -> Tensor:
    """Mark the rotations (B, 3, 3), whose columns are a left, a back and an up, that the hints allow."""
    wanted = rotations.new_tensor(np.stack([-direction(hints.facing), direction(hints.up)], 1))
    return ((rotations[:, :, 1:] * wanted).sum(1) >= np.cos(HINT_TOLERANCE) * wanted.norm(dim=0)).all(1)


def favour(rotations: Tensor) -> Tensor:
    """Return what to divide the cost of fits by, given their rotations (B, 3, 3)."""
    agrees = (rotations[:, None] * CONVENTIONS.to(rotations)).sum(-2) > np.cos(CONVENTION_TOLERANCE)
    upright, facing = agrees[..., 2], agrees[..., 2] & agrees[..., 1]
    return UPRIGHT_FAVOUR ** upright.any(1) * FACING_FAVOUR ** facing.any(1)


def varied_best(costs: Tensor, rotations: Tensor, count: int) -> Tensor:
    """Return the indices of the cheapest fits, where each one taken makes those that stand the same way dearer."""
    costs, kept = costs.cpu(), []
    for _ in range(min(count, int(costs.isfinite().sum()))):
        kept.append(best := int(costs.argmin()))
        costs = costs * REPEAT_PENALTY ** ((rotations * rotations[best]).sum((1, 2)).cpu() > ALIKE_TRACE)
        costs[best] = torch.inf
    return torch.tensor(kept)
