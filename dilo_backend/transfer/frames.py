"""Local frames on the template's patches: the form in which motion passes from step to step."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dilo_backend.geometry.rotations import patch_means, patch_rotations, rotate
from dilo_backend.transfer.registration import Registration


@dataclass(frozen=True)
class Frames:
    """Where each node is (T, N, 3), and how it has turned (T, N, 3, 3) since the mesh was registered."""

    positions: Tensor
    rotations: Tensor


def follow(nodes: Tensor, patches: Tensor, before: Tensor, after: Tensor) -> Frames:
    """Move nodes (N, 3) rigidly with their patches (N, P) of points, which go from (P, 3) to (T, P, 3)."""
    rotations = patch_rotations(before, after, patches)
    return Frames(patch_means(patches, after) + rotate(rotations, nodes - patches @ before), rotations)


class Body:
    """The template as fitted to one mesh, in the template's space, seen as local frames."""

    def __init__(self, registration: Registration, vertices: Tensor | None = None) -> None:
        self.registration, self.vertices = registration, registration.vertices if vertices is None else vertices
        self.patches = registration.tensor(registration.template.patches).to_sparse()
        self.nodes = self.vertices[: len(self.patches)]
        core = registration.tensor(registration.template.core[: len(self.patches)])
        self.core = core / core.sum()
        self.still = Frames(self.nodes[None], torch.eye(3).to(core).expand(1, len(core), 3, 3))

    def moved_to(self, vertices: Tensor) -> Frames:
        """The frames for the template's vertices in other poses (T, V, 3)."""
        return follow(self.nodes, self.patches, self.vertices, vertices)

    def patch_sizes(self) -> Tensor:
        return (self.patches.to_dense() * torch.cdist(self.patches @ self.vertices, self.vertices)).sum(1)
