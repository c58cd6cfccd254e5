"""How a generator's vertices change with its codes."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from dilo_backend.geometry.rotations import rotate
from dilo_backend.model.dilo import Model
from dilo_backend.model.generator import BlendGenerator, SkinnedGenerator, at_points
from dilo_backend.model.linear import linear

# Forward differences this wide stand well clear of float32 noise, and the generator is linear over them.
DIFFERENCE = 0.02
# The pairs of codes whose nudged copies go through the network together, and still fit in the cache.
BATCH = 4


def code_jacobians(model: Model, codes: Tensor, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """For each pair of joined codes (B, C), the first `count` vertices (P, 3) and their derivatives (C, P, 3)."""
    generator, sizes = model.generator, [model.size.deformation_size, model.size.shape_size]
    nudged = codes[:, None] + pad(DIFFERENCE * torch.eye(codes.shape[1]).to(codes), (0, 0, 1, 0))
    for batch in nudged.split(BATCH):
        deformations, shapes = batch.split(sizes, 2)
        if isinstance(generator, SkinnedGenerator):
            yield from _skinned(generator, deformations, shapes, slice(count))
        elif isinstance(generator, BlendGenerator):
            yield from _blended(generator, deformations, shapes, slice(count))
        else:
            for own in zip(deformations, shapes, strict=True):
                vertices = _differenced(generator(*own, slice(count)))
                yield vertices[0], vertices[1:]


def _skinned(
    generator: SkinnedGenerator, deformations: Tensor, shapes: Tensor, points: slice
) -> Iterator[tuple[Tensor, Tensor]]:
    """Vertices are linear in the parts' motions and in the rest shape, so only the motions need differences."""
    skinning, joined = generator.skinning, (deformations.flatten(0, 1), shapes.flatten(0, 1))
    weights, by_shape = skinning.logits[points].softmax(1), _derivatives(skinning.rest, points)
    motions = generator.motions(*joined, generator.features(*joined)).unflatten(0, shapes.shape[:2])
    for own, rest in zip(map(_differenced, motions), at_points(skinning.rest, shapes[:, 0], points), strict=True):
        design = (weights[:, None] * pad(rest, (0, 1), value=1.0)[..., None]).flatten(1)
        moved = linear(own.permute(0, 2, 3, 1).flatten(2).flatten(0, 1), design).unflatten(0, (-1, 3)).mT
        turns = (own[0, ..., :3].permute(1, 2, 0) @ weights.T).permute(2, 0, 1)
        moved[-len(by_shape) :] += rotate(turns, by_shape)
        yield moved[0], moved[1:]


def _blended(
    generator: BlendGenerator, deformations: Tensor, shapes: Tensor, points: slice
) -> Iterator[tuple[Tensor, Tensor]]:
    """Likewise, only the blend shapes' amounts need differences."""
    blends, by_shape = _weights_at(generator.blends, points).flatten(0, 1), _derivatives(generator.rest, points)
    for deformation, shape in zip(deformations, shapes, strict=True):
        features = generator.features(deformation, shape)
        moved = linear(_differenced(generator.amounts(deformation, features))[1:], blends).unflatten(1, (3, -1)).mT
        moved[-len(by_shape) :] += by_shape
        yield generator.output(deformation[:1], shape[:1], features[:1], points)[0], moved


def _differenced(values: Tensor) -> Tensor:
    """From values (1 + C, ...) at a pair of codes and at its nudged copies, the first and its derivatives."""
    values[1:] = (values[1:] - values[0]) / DIFFERENCE
    return values


def _derivatives(layer: nn.Linear, points: slice) -> Tensor:
    """Those (S, P, 3) of a layer's vertices, with the vertices last in memory."""
    return _weights_at(layer, points).permute(2, 0, 1).contiguous().mT


def _weights_at(layer: nn.Linear, points: slice) -> Tensor:
    return layer.weight.unflatten(0, (3, -1))[:, points]
