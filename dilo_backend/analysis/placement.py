"""Lay one set of points on another."""

from torch import Tensor

from dilo_backend.geometry.rotations import best_rotation, rotate


def similarity(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rotation (B, 3, 3), scale (B,) and shift (B, 3) that lay points (B, V, 3) on others."""
    # Points go last, where sums over them vectorise.
    own, wanted = before.mT.contiguous(), after.mT.contiguous()
    rotation = best_rotation(own.mT, wanted.mT, before.new_full(before.shape[1:2], 1 / before.shape[1]))
    (own_spread, own_centre), (spread, centre) = (_spread_and_centre(points) for points in (own, wanted))
    scale = spread / own_spread
    return rotation, scale, centre - scale[:, None] * rotate(rotation, own_centre)


def _spread_and_centre(points: Tensor) -> tuple[Tensor, Tensor]:
    centre = points.mean(2)
    return (points - centre[..., None]).flatten(1).norm(dim=1), centre
