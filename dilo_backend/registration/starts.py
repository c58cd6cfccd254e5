"""Where registration starts from, and which starts go on."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.axes import QUARTER_TURNS, UP_AXES, principal_axes, yaw
from dilo_backend.model.dilo import Model
from dilo_backend.model.prior import contrasting_shapes, usual_poses
from dilo_backend.registration.fit import Fits, place, propose

# The encoders tolerate about half the angle between two of these.
FACINGS = 8
# Z up and facing -Y as in Blender, and Y up and facing +Z as in glTF, FBX and most OBJ files.
CONVENTIONS = UP_AXES[:2]
# A toy's front and back, or its hat and its robe, fit about equally well. A fit that stands on its feet, and
# one that also faces the usual way, wins unless it costs this much more.
UPRIGHT_FAVOUR = 1.3
FACING_FAVOUR = 1.25
CONVENTION_TOLERANCE = np.radians(35)
# Starts within 40 degrees of each other tend to end alike, so a few other orientations go on instead.
ALIKE_TRACE = 2.53
REPEAT_PENALTY = 1.3


def ways_to_stand(points: Tensor) -> Tensor:
    """Rotations (B, 3, 3) that may stand points (P, 3) upright: by the world's axes and by their own."""
    world_axes = (UP_AXES[:, None] @ yaw(torch.arange(FACINGS) * 2 * np.pi / FACINGS)).flatten(0, 1)
    return torch.cat([world_axes.to(points), _own_axes(points)])


def encoded_starts(model: Model, points: Tensor) -> Fits:
    """The encoders' proposals for points (P, 3), stood upright in many ways."""
    rotations = ways_to_stand(points)
    return propose(model, points[: model.size.encoder_points].expand(len(rotations), -1, -1), rotations)


def standing_starts(model: Model, points: Tensor) -> Fits:
    """Plain standing bodies of several builds, for where a hat or a robe misleads the encoders."""
    choices = usual_poses(model), contrasting_shapes(model), torch.cat([CONVENTIONS.to(points), _own_axes(points)])
    picks = torch.cartesian_prod(*(torch.arange(len(each)) for each in choices)).T
    poses, shapes, rotations = (each[pick] for each, pick in zip(choices, picks, strict=True))
    return place(model, poses, shapes, points[: model.size.encoder_points].expand(len(poses), -1, -1), rotations)


def about_face(fits: Fits) -> Fits:
    """The same bodies facing the other way, which small steps would never find."""
    return replace(fits, rotation=fits.rotation * fits.scale.new_tensor([-1, -1, 1]))


def _own_axes(points: Tensor) -> Tensor:
    return principal_axes(points) @ QUARTER_TURNS.to(points)


def favour(rotations: Tensor) -> Tensor:
    """What to divide the cost of fits by, given their rotations (B, 3, 3)."""
    agrees = (rotations[:, None] * CONVENTIONS.to(rotations)).sum(-2) > np.cos(CONVENTION_TOLERANCE)
    upright, facing = agrees[..., 2], agrees[..., 2] & agrees[..., 1]
    return UPRIGHT_FAVOUR ** upright.any(1) * FACING_FAVOUR ** facing.any(1)


def varied_best(costs: Tensor, rotations: Tensor, poses: Tensor, count: int) -> Tensor:
    """The cheapest fits, where each one taken makes those that stand the same way, in the same pose, dearer."""
    costs, kept = costs.cpu(), []
    for _ in range(min(count, len(costs))):
        kept.append(best := int(costs.argmin()))
        alike = ((rotations * rotations[best]).sum((1, 2)).cpu() > ALIKE_TRACE) & (poses == poses[best])
        costs = costs * REPEAT_PENALTY**alike
        costs[best] = torch.inf
    return torch.tensor(kept)
