"""Which way is up in the training meshes. A transfer keeps feet on the floor by it."""

import torch
from torch import Tensor

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry import axes
from dilo_backend.model.storage import load_model
from dilo_backend.registration.meshes import MIN_CONFIDENCE, rig_of
from dilo_backend.registration.prepare import prepare
from dilo_backend.registration.stand_in import upright
from dilo_backend.training.config import UP_AXES

# Turned at random, meshes' rotations average to near zero in every direction. Facing at random, the up axis stays.
SHARED_AXIS = 0.8


def standing_turn(up: str, typical: Mesh, turns: Tensor) -> Tensor:
    """The rotation whose columns are the typical mesh's left, back and up.

    `turns` (M, 3, 3) take it to each of the other meshes. If those share no axis, the world's axes mean nothing.
    """
    if up != "auto":
        return axes.UP_AXES[UP_AXES.index(up) - 1]
    along_axes = bool(torch.linalg.matrix_norm(turns.mean(0), 2) > SHARED_AXIS)
    surface = prepare(typical)
    as_person = rig_of(load_model("body"), [typical], Cache())
    if as_person.confidence.kind > MIN_CONFIDENCE:
        return as_person.axes if along_axes else as_person.rotations[0]
    if along_axes:
        return upright(surface)
    own = axes.principal_axes(torch.from_numpy(surface.points))
    return own @ upright(prepare(Mesh(typical.vertices @ own.numpy(), typical.faces)))


def axis_name(turn: Tensor) -> str:
    """The axis that a `standing_turn` takes for up, as the `up` setting spells it."""
    agreement = axes.UP_AXES[:, :, 2] @ turn[:, 2]
    return UP_AXES[1 + int(agreement.argmax())] if agreement.max() > 0.99 else "along no axis"
