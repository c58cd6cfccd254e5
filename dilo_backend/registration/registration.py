"""A template laid on a mesh, with or without a model."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.model.template import Template
from dilo_backend.registration.fit import Fits
from dilo_backend.registration.prepare import Surface


@dataclass(frozen=True, eq=False)
class Registration:
    """A template laid on a surface.

    In the template's space, `vertices` (V, 3) have the mesh's shape and pose, and `standing` its shape in a
    pose that is the same for all meshes. `fit` takes that space to the surface's, where `points` are the
    vertices moved right onto it. `misfit` is their mean gap before that move, and `cost` adds how far the
    template was strained: above one, the fit is not to be used.
    """

    surface: Surface
    template: Template
    fit: Fits
    vertices: Tensor
    standing: Tensor
    points: Tensor
    misfit: float
    cost: float

    @property
    def unit(self) -> Tensor:
        """The template's unit of length, in the mesh's units."""
        return self.fit.scale[0] * self.surface.size

    @property
    def leg_length(self) -> Tensor:
        """The height of the lower half when standing, in the template's space."""
        heights = self.standing[self.template.legs, 2]
        return heights.quantile(0.95) - heights.min()

    def tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.points.device)

    def from_world(self, points: np.ndarray) -> Tensor:
        """Points (..., P, 3) from the mesh's space to the template's, as (B, P, 3)."""
        return self.fit.unplaced(self.tensor(self.surface.normalised(points)))

    def to_world(self, points: Tensor) -> Tensor:
        """Points (P, 3) from the template's space to the mesh's."""
        return self.fit.placed(points)[0] * self.surface.size + self.tensor(self.surface.centre)
