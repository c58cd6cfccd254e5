"""How a generator's vertices change with its codes."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from dilo_backend.geometry.rotations import rotate
from dilo_backend.model.dilo import Model
from dilo_backend.model.generator import SkinnedGenerator, at_points
from dilo_backend.model.linear import linear

# Forward differences this wide stand well clear of float32 noise, and the generator is linear over them.
DIFFERENCE = 0.02
# The pairs of codes whose nudged copies go through the network together, and still fit in the cache.
BATCH = 4


def code_jacobians(model: Model, codes: Tensor, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """For each pair of joined codes (B, C), the first `count` vertices (P, 3) and their derivatives (C, P, 3)."""
    generator, sizes = model.generator, [model.size.deformation_size, model.size.shape_size]
    nudged = codes[:, None] + pad(DIFFERENCE * torch.eye(codes.shape[1]).to(codes), (0, 0, 1, 0))
    if isinstance(generator, SkinnedGenerator):
        weights = generator.skinning.logits[:count].softmax(1)
        by_shape = generator.skinning.rest.weight.unflatten(0, (3, -1))[:, :count].permute(2, 0, 1).contiguous().mT
        for batch in nudged.split(BATCH):
            deformations, shapes = batch.flatten(0, 1).split(sizes, 1)
            motions = generator.motions(deformations, shapes, generator.features(deformations, shapes))
            rests = at_points(generator.skinning.rest, shapes[:: batch.shape[1]], slice(count))
            for own, rest in zip(motions.split(batch.shape[1]), rests, strict=True):
                yield _skinned(own, weights, rest, by_shape)
    else:
        for own in nudged:
            vertices = generator(*own.split(sizes, 1), slice(count))
            yield vertices[0], (vertices[1:] - vertices[0]) / DIFFERENCE


def _skinned(motions: Tensor, weights: Tensor, rest: Tensor, by_shape: Tensor) -> tuple[Tensor, Tensor]:
    """Vertices are linear in the parts' motions (1 + C, K, 3, 4) and the rest shape: only motions need differences."""
    motions[1:] = (motions[1:] - motions[0]) / DIFFERENCE
    design = (weights[:, None] * pad(rest, (0, 1), value=1.0)[..., None]).flatten(1)
    moved = linear(motions.permute(0, 2, 3, 1).flatten(2).flatten(0, 1), design).unflatten(0, (-1, 3)).mT
    turns = (motions[0, ..., :3].permute(1, 2, 0) @ weights.T).permute(2, 0, 1)
    moved[-len(by_shape) :] += rotate(turns, by_shape)
    return moved[0], moved[1:]
