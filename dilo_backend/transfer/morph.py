"""Give a mesh other codes than its own: another's pose or shape, or random ones. It keeps its vertices and detail."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import FitError
from dilo_backend.geometry.axes import stance
from dilo_backend.model.dilo import Model
from dilo_backend.registration.registration import Registration
from dilo_backend.transfer.carry import Carrier
from dilo_backend.transfer.encode import PoseEncoder
from dilo_backend.transfer.frames import Body
from dilo_backend.transfer.memory import Memory
from dilo_backend.transfer.pieces import kinship
from dilo_backend.transfer.route import register_poses


def fitted(model: Model, mesh: Mesh, memory: Memory) -> Registration:
    registration = memory(register_poses, model, [mesh])
    if registration.doubt >= 1:
        raise FitError(f"{mesh.name} does not fit the '{model.name}' model; name another model")
    return registration


@torch.no_grad()
def morphed(model: Model, registration: Registration, deformations: Tensor, shapes: Tensor) -> np.ndarray:
    """The mesh's vertices (T, W, 3) for codes (T, Z) and (T, S), on the floor that it stands on."""
    body, fit, mesh = Body(registration), registration.fit, registration.surface.mesh
    carry = Carrier(body, kinship(body, PoseEncoder(model, body)))
    carried = carry(body.moved_to(model.generator(deformations, shapes)))
    vertices = torch.stack([registration.to_world(each) for each in carried]).cpu().numpy()
    up = stance(fit.rotation[0])[:, 2].cpu().numpy()
    sunk = (mesh.vertices[mesh.used] @ up).min() - (vertices[:, mesh.used] @ up).min(1)
    return vertices + sunk[:, None, None] * up


def blended(model: Model, first: Registration, second: Registration, poses: int, shapes: int) -> np.ndarray:
    """The first mesh (poses, shapes, W, 3) in even steps from its own codes to the second's."""
    pose_shares, shape_shares = model.tensor(np.indices((poses, shapes)).reshape(2, -1, 1))
    deformations = first.fit.deformation.lerp(second.fit.deformation, pose_shares / (poses - 1))
    codes = first.fit.shape.lerp(second.fit.shape, shape_shares / (shapes - 1))
    return morphed(model, first, deformations, codes).reshape(poses, shapes, -1, 3)
