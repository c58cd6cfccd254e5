"""Give a mesh other codes than its own: another's pose or shape, or random ones. It keeps its vertices and detail."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.axes import stance
from dilo_backend.model.dilo import Model
from dilo_backend.registration.registration import Registration
from dilo_backend.transfer.skinning.nodes import node_binding
from dilo_backend.transfer.sources.frames import Body, Frames


@torch.no_grad()
def morphed(model: Model, registration: Registration, deformations: Tensor, shapes: Tensor) -> np.ndarray:
    """The mesh's vertices (T, W, 3) for codes (T, Z) and (T, S), on the floor that it stands on."""
    body, fit, mesh = Body(registration), registration.fit, registration.surface.mesh
    frames, pieces = body.moved_to(model.generator(deformations, shapes)), node_binding(body, model)
    positions, turn = registration.to_world(frames.positions.flatten(0, 1)).view_as(frames.positions), fit.rotation[0]
    parts = pieces(Frames(positions.cpu(), (turn @ frames.rotations @ turn.T).cpu()))
    vertices = np.empty((len(positions), *mesh.vertices.shape), np.float32)
    pieces.binding.skinning.write(vertices, parts.rotations.numpy(), parts.positions.numpy())
    up = stance(fit.rotation[0])[:, 2].cpu().numpy()
    sunk = (mesh.vertices[mesh.used] @ up).min() - (vertices[:, mesh.used] @ up).min(1)
    return vertices + sunk[:, None, None] * up


def blended(model: Model, first: Registration, second: Registration, poses: int, shapes: int) -> np.ndarray:
    """The first mesh (poses, shapes, W, 3) in even steps from its own codes to the second's."""
    pose_shares, shape_shares = model.tensor(np.indices((poses, shapes)).reshape(2, -1, 1))
    deformations = first.fit.deformation.lerp(second.fit.deformation, pose_shares / (poses - 1))
    codes = first.fit.shape.lerp(second.fit.shape, shape_shares / (shapes - 1))
    return morphed(model, first, deformations, codes).reshape(poses, shapes, -1, 3)
