"""Local frames on the template's patches: the form in which motion passes from step to step."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dilo_backend.geometry.rotations import patch_rotations, rotate
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.fit import Fits


@dataclass(frozen=True)
class Frames:
    """Where each node is (T, N, 3), and how it has turned (T, N, 3, 3) since the mesh was registered."""

    positions: Tensor
    rotations: Tensor


class Body:
    """The template as fitted to one mesh, in the model's space, seen as local frames."""

    def __init__(self, model: Model, fit: Fits) -> None:
        self.model, self.shape = model, fit.shape
        self.patches = model.tensor(model.template.patches)
        self.vertices = model.generator(fit.deformation, fit.shape)[0]
        self.nodes = self.vertices[: len(self.patches)]
        core = model.tensor(model.template.core[: len(self.patches)])
        self.core = core / core.sum()

    def posed(self, deformations: Tensor) -> Frames:
        return self.follow(self.vertices, self.model.generator(deformations, self.shape))

    def follow(self, before: Tensor, after: Tensor) -> Frames:
        """Move the nodes rigidly with their patches, as points in template order go from (V, 3) to (T, V, 3)."""
        rotations = patch_rotations(before, after, self.patches)
        return Frames(self.patches @ after + rotate(rotations, self.nodes - self.patches @ before), rotations)

    def patch_sizes(self) -> Tensor:
        return (self.patches * torch.cdist(self.patches @ self.vertices, self.vertices)).sum(1)
