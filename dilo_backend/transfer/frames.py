"""Local frames on the template's patches: the form in which motion passes from step to step."""

from dataclasses import dataclass

from torch import Tensor

from dilo_backend.geometry.rotations import patch_rotations, rotate


@dataclass(frozen=True)
class Frames:
    """Where each node is (T, N, 3), and how it has turned (T, N, 3, 3) since the mesh was registered."""

    positions: Tensor
    rotations: Tensor


def follow(before: Tensor, after: Tensor, nodes: Tensor, patches: Tensor) -> Frames:
    """Move nodes (N, 3) rigidly with their patches, as template vertices go from (V, 3) to (T, V, 3)."""
    rotations = patch_rotations(before, after, patches)
    return Frames(patches @ after + rotate(rotations, nodes - patches @ before), rotations)
