"""Batched rotations. Matrices act on column vectors, so points (..., V, 3) turn as `points @ R.mT`."""

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

# This reaches float32 precision even for a patch as thin as a hair.
POLAR_STEPS = 5
# Each of a matrix's nine cofactors is the product of its entries in the first two rows here, less that of the others.
MINORS = [
    4, 5, 3, 7, 8, 6, 1, 2, 0,
    8, 6, 7, 2, 0, 1, 5, 3, 4,
    5, 3, 4, 8, 6, 7, 2, 0, 1,
    7, 8, 6, 1, 2, 0, 4, 5, 3,
]  # fmt: skip


def nearest_rotation(matrix: Tensor) -> Tensor:
    """The rotation nearest to each matrix (..., 3, 3); never a reflection.

    Adding the cofactor matrix at an equal norm keeps the singular vectors and evens out the singular values, also
    at rank two (a flat patch). It is Higham's scaled Newton iteration, and on many small matrices is far faster
    than an SVD. The result has the entries first in memory, and the other dimensions in the order that they had.
    """
    order = sorted(range(matrix.ndim - 2), key=matrix.stride, reverse=True)
    entries = matrix.permute(-2, -1, *order).contiguous().flatten(0, 1)
    minors = torch.tensor(MINORS, device=matrix.device)
    for _ in range(POLAR_STEPS):
        entries = entries * _inverse_norm(entries)
        first, second, third, fourth = entries.index_select(0, minors).chunk(4)
        cofactors = torch.addcmul(first * second, third, fourth, value=-1)
        entries = entries.addcmul(cofactors, _inverse_norm(cofactors))
    rotation = (entries * (3**0.5 * _inverse_norm(entries))).unflatten(0, (3, 3))
    return rotation.movedim(tuple(range(matrix.ndim)), (-2, -1, *order))


def _inverse_norm(entries: Tensor) -> Tensor:
    return (entries * entries).sum(0).clamp_min(1e-30).rsqrt()


def axes_to_rotation(axes: Tensor) -> Tensor:
    """Two rough rows (..., 2, 3) to a rotation (..., 3, 3), by Gram-Schmidt."""
    # Coordinates go first in memory, where the elementwise work vectorises.
    first, rough = axes.movedim((-2, -1), (0, 1)).contiguous()
    first = first * _inverse_norm(first)
    second = rough - first * (first * rough).sum(0)
    second = second * _inverse_norm(second)
    return torch.stack([first, second, torch.linalg.cross(first, second, dim=0)]).movedim((0, 1), (-2, -1))


def vector_to_rotation(vector: Tensor) -> Tensor:
    """Return the rotations (..., 3, 3) for axes times angles in radians (..., 3), by Rodrigues' formula."""
    basis = torch.eye(3, dtype=vector.dtype, device=vector.device).expand(*vector.shape[:-1], 3, 3)
    cross = torch.linalg.cross(basis, vector[..., None, :].expand_as(basis))
    half_turns = (vector.square().sum(-1) + 1e-30).sqrt()[..., None, None] / torch.pi
    return basis + half_turns.sinc() * cross + (half_turns / 2).sinc().square() / 2 * compose(cross, cross)


def rotation_to_vector(rotation: Tensor) -> Tensor:
    """Return the axes times angles in radians (..., 3) of rotations (..., 3, 3)."""
    vectors = Rotation.from_matrix(rotation.reshape(-1, 3, 3).cpu().numpy(), assume_valid=True).as_rotvec()
    return torch.from_numpy(vectors).to(rotation).view(rotation.shape[:-1])


def rotation_between(start: Tensor, end: Tensor) -> Tensor:
    """Return the least rotations (..., 3, 3) that turn directions (..., 3) of any length onto others."""
    start, end = torch.broadcast_tensors(start, end)
    axis = torch.linalg.cross(start, end)
    sine = axis.norm(dim=-1, keepdim=True)
    return vector_to_rotation(axis * torch.atan2(sine, (start * end).sum(-1, keepdim=True)) / sine.clamp_min(1e-20))


def rotation_angle(rotation: Tensor) -> Tensor:
    """Return the angles (...) of rotations (..., 3, 3), in radians."""
    chord = (rotation - torch.eye(3).to(rotation)).norm(dim=(-2, -1))
    return 2 * (chord / 8**0.5).clamp_max(1).asin()


def best_rotation(before: Tensor, after: Tensor, weights: Tensor) -> Tensor:
    """The rotation (..., 3, 3) that best turns points (..., V, 3) about their centre; weights (..., V) sum to one."""
    centred = before - weights[..., None, :] @ before
    return nearest_rotation(after.mT @ (weights[..., None] * centred))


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
    (first, second, third), (x, y, z) = rotations.unbind(-1), vectors[..., None].unbind(-2)
    return (first * x).addcmul(second, y).addcmul(third, z)


def compose(outer: Tensor, inner: Tensor) -> Tensor:
    """`outer @ inner`, which on many small matrices is faster as elementwise work."""
    return rotate(outer[..., None, :, :], inner.mT).mT
