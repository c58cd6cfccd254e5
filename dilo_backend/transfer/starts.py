"""Where registration starts from, and how much it trusts the way a fit stands."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from dilo_backend.model.dilo import Model
from dilo_backend.model.prior import contrasting_shapes, usual_poses
from dilo_backend.transfer.fit import Fits, place, propose

# The encoders tolerate about half the angle between two of these.
FACINGS = 8
# Z up and facing -Y as in Blender, and Y up and facing +Z as in glTF, FBX and most OBJ files.
CONVENTIONS = torch.tensor([[[1.0, 0, 0], [0, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 0, 1], [0, -1, 0]]])
# A toy's front and back, or its hat and its robe, fit about equally well. A fit that stands on its feet, and
# one that also faces the usual way, wins unless it costs this much more.
UPRIGHT_FAVOUR = 1.3
FACING_FAVOUR = 1.25
CONVENTION_TOLERANCE = np.radians(35)


def starts(model: Model, points: Tensor) -> Fits:
    """The encoders' proposals for points (P, 3) in many orientations, and plain standing bodies in a few.

    The standing ones serve where a hat or a robe misleads the encoders.
    """
    points = points[: model.size.encoder_points]
    principal = torch.linalg.eigh(points.T.cov()).eigenvectors
    quarter_turns = torch.from_numpy(Rotation.create_group("O").as_matrix()).to(points)
    own_axes = principal * principal.det().sign() @ quarter_turns
    ups = Rotation.from_euler("XY", [(0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, 270)], degrees=True)
    facings = Rotation.from_rotvec(np.outer(np.arange(FACINGS) * 2 * np.pi / FACINGS, (0, 0, 1)))
    world_axes = torch.from_numpy(ups.as_matrix()[:, None] @ facings.as_matrix()).flatten(0, 1).to(points)
    rotations = torch.cat([world_axes, own_axes])
    encoded = propose(model, points.expand(len(rotations), -1, -1), rotations)

    choices = usual_poses(model), contrasting_shapes(model), torch.cat([CONVENTIONS.to(points), own_axes])
    picks = torch.cartesian_prod(*(torch.arange(len(each)) for each in choices)).T
    poses, shapes, rotations = (each[pick] for each, pick in zip(choices, picks, strict=True))
    return Fits.joined([encoded, place(model, poses, shapes, points.expand(len(poses), -1, -1), rotations)])


def favour(rotations: Tensor) -> Tensor:
    """What to divide the cost of fits by, given their rotations (B, 3, 3)."""
    agrees = (rotations[:, None] * CONVENTIONS.to(rotations)).sum(-2) > np.cos(CONVENTION_TOLERANCE)
    upright, facing = agrees[..., 2], agrees[..., 2] & agrees[..., 1]
    return UPRIGHT_FAVOUR ** upright.any(1) * FACING_FAVOUR ** facing.any(1)
