"""How a generator's vertices change with its codes."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from dilo_backend.geometry.rotations import rotate
from dilo_backend.model.dilo import Model
from dilo_backend.model.generator import SkinnedGenerator, at_points
from dilo_backend.model.linear import linear

# Forward differences this wide stand well clear of float32 noise, and the generator is linear over them.
DIFFERENCE = 0.02


def code_jacobian(model: Model, deformation: Tensor, shape: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first `count` vertices (P, 3) for one pair of codes, and their derivatives (C, P, 3) by each number."""
    codes = torch.cat([deformation, shape])
    nudged = torch.cat([codes[None], codes + DIFFERENCE * torch.eye(len(codes)).to(codes)])
    deformations, shapes = nudged.split([len(deformation), len(shape)], 1)
    if isinstance(model.generator, SkinnedGenerator):
        return _skinned(model.generator, deformations, shapes, slice(count))
    vertices = model.generator(deformations, shapes, slice(count))
    return vertices[0], (vertices[1:] - vertices[0]) / DIFFERENCE


def _skinned(generator: SkinnedGenerator, deformations: Tensor, shapes: Tensor, points: slice) -> tuple[Tensor, Tensor]:
    """Vertices are linear in the parts' motions and in the rest shape, so only the motions need differences."""
    skinning = generator.skinning
    motions = generator.motions(deformations, shapes, generator.features(deformations, shapes))
    weights, rest = skinning.logits[points].softmax(1), at_points(skinning.rest, shapes[:1], points)[0]
    motions[1:] = (motions[1:] - motions[0]) / DIFFERENCE
    design = (weights[:, None] * pad(rest, (0, 1), value=1.0)[..., None]).flatten(1)
    moved = linear(motions.permute(0, 2, 3, 1).flatten(2).flatten(0, 1), design).unflatten(0, (-1, 3)).mT
    turns = (motions[0, ..., :3].permute(1, 2, 0) @ weights.T).permute(2, 0, 1)
    by_shape = skinning.rest.weight.unflatten(0, (3, -1))[:, points].permute(2, 0, 1).contiguous().mT
    moved[1 + deformations.shape[1] :] += rotate(turns, by_shape)
    return moved[0], moved[1:]
