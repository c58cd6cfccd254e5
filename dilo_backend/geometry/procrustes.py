"""Procrustes alignment with scale."""

from torch import Tensor

from dilo_backend.geometry.rotations import best_rotation, rotate


def similarity(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rotation (B, 3, 3), scale (B,) and translation (B, 3) that align points (B, V, 3) to others.

    The rotation is Kabsch's, and the scale is the ratio of the two sets' root-mean-square radii.
    """
    # Points go last, where sums over them vectorise.
    own, wanted = before.mT.contiguous(), after.mT.contiguous()
    rotation = best_rotation(own.mT, wanted.mT, before.new_full(before.shape[1:2], 1 / before.shape[1]))
    (own_spread, own_centre), (spread, centre) = (_spread_and_centre(points) for points in (own, wanted))
    scale = spread / own_spread
    return rotation, scale, centre - scale[:, None] * rotate(rotation, own_centre)


def _spread_and_centre(points: Tensor) -> tuple[Tensor, Tensor]:
    centre = points.mean(2)
    return (points - centre[..., None]).flatten(1).norm(dim=1), centre
