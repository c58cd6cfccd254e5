"""Local frames on the template's patches: the form in which motion passes from step to step."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dilo_backend.geometry.rotations import patch_rotations, rotate
from dilo_backend.transfer.registration import Registration


@dataclass(frozen=True)
class Frames:
    """Where each node is (T, N, 3), and how it has turned (T, N, 3, 3) since the mesh was registered."""

    positions: Tensor
    rotations: Tensor


class Body:
    """The template as fitted to one mesh, in the template's space, seen as local frames."""

    def __init__(self, registration: Registration) -> None:
        self.registration, self.vertices = registration, registration.vertices
        self.patches = registration.tensor(registration.template.patches)
        self.nodes = self.vertices[: len(self.patches)]
        core = registration.tensor(registration.template.core[: len(self.patches)])
        self.core = core / core.sum()
        self.still = Frames(self.nodes[None], torch.eye(3).to(core).expand(1, len(core), 3, 3))

    def follow(self, before: Tensor, after: Tensor) -> Frames:
        """Move the nodes rigidly with their patches, as points in template order go from (V, 3) to (T, V, 3)."""
        rotations = patch_rotations(before, after, self.patches)
        return Frames(self.patches @ after + rotate(rotations, self.nodes - self.patches @ before), rotations)

    def patch_sizes(self) -> Tensor:
        return (self.patches * torch.cdist(self.patches @ self.vertices, self.vertices)).sum(1)
