"""Batched rotations. Matrices act on column vectors, so points (..., V, 3) turn as `points @ R.mT`."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

# A small second singular value nearly triples with each step and convergence is then quadratic:
# this reaches float32 precision even for a patch as thin as a finger.
POLAR_STEPS = 10


def nearest_rotation(matrix: Tensor) -> Tensor:
    """The rotation nearest to each matrix (..., 3, 3); never a reflection.

    Adding the cofactor matrix keeps the singular vectors and evens out the singular values, also at rank
    two (a flat patch). On many small matrices this is several times faster than an SVD.
    """
    rows = matrix.movedim((-2, -1), (0, 1)).contiguous()
    for _ in range(POLAR_STEPS):
        rows = _with_norm_of_rotation(rows)
        below, above = rows.roll(-1, 0), rows.roll(1, 0)
        rows = rows + below.roll(-1, 1) * above.roll(1, 1) - below.roll(1, 1) * above.roll(-1, 1)
    return _with_norm_of_rotation(rows).movedim((0, 1), (-2, -1)).contiguous()


def _with_norm_of_rotation(rows: Tensor) -> Tensor:
    return rows * (rows.square().sum((0, 1)) / 3).clamp_min(1e-30).rsqrt()


def axes_to_rotation(axes: Tensor) -> Tensor:
    """Two rough rows (..., 2, 3) to a rotation (..., 3, 3), by Gram-Schmidt."""
    first = normalize(axes[..., 0, :], dim=-1)
    third = normalize(torch.linalg.cross(first, axes[..., 1, :]), dim=-1)
    return torch.stack([first, torch.linalg.cross(third, first), third], -2)


def vector_to_rotation(vector: Tensor) -> Tensor:
    """Axis times angle in radians (..., 3) to a rotation (..., 3, 3)."""
    basis = torch.eye(3).to(vector).expand(*vector.shape[:-1], 3, 3)
    return torch.linalg.matrix_exp(torch.linalg.cross(basis, vector[..., None, :].expand_as(basis)))


def best_rotation(before: Tensor, after: Tensor, weights: Tensor) -> Tensor:
    """The rotation (..., 3, 3) that best turns points (..., V, 3) about their centre; weights sum to one."""
    centred = before - (weights @ before)[..., None, :]
    return nearest_rotation(after.mT @ (weights[:, None] * centred))


def patch_rotations(before: Tensor, after: Tensor, patches: Tensor) -> Tensor:
    """`best_rotation` for each row of patch weights (N, V), as (..., N, 3, 3)."""
    moments = patch_means(patches, (after[..., :, None] * before[..., None, :]).flatten(-2))
    centres = patch_means(patches, after)[..., :, None] * patch_means(patches, before)[..., None, :]
    return nearest_rotation(moments.unflatten(-1, (3, 3)) - centres)


def patch_means(patches: Tensor, values: Tensor) -> Tensor:
    """`patches @ values` for values (..., V, C) as one product, which is faster and suits sparse patches too."""
    by_point = values.movedim(-2, 0)
    return (patches @ by_point.flatten(1)).unflatten(1, by_point.shape[1:]).movedim(0, -2)


def rotate(rotations: Tensor, vectors: Tensor) -> Tensor:
    """Turn each vector (..., 3) by its own rotation (..., 3, 3)."""
    return (rotations * vectors[..., None, :]).sum(-1)
