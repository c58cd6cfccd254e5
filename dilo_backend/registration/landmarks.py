"""Pairs of vertices that the user says correspond, as a data term on the template."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.registration.fit import DataTerm
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.registration import Registration

# Against a weight of one for the whole surface: enough for one landmark to bring its limb along.
LANDMARK_WEIGHT = 0.04


@dataclass(frozen=True)
class Guide:
    """Each landmark's distances (L, V) to the template's vertices, and where it belongs in each pose (B, L, 3)."""

    distances: Tensor
    goals: Tensor

    def __getitem__(self, poses: Tensor | slice) -> "Guide":
        return Guide(self.distances, self.goals[poses])

    def miss(self, vertices: Tensor) -> Tensor:
        """The cost (B,) of the template's first vertices (B, P, 3)."""
        return LANDMARK_WEIGHT * (vertices[:, self._nearest(vertices.shape[1])] - self.goals).square().sum((1, 2))

    def added_to(self, term: DataTerm) -> DataTerm:
        chosen = self._nearest(term.force.shape[1])
        springs = torch.eye(3).to(self.goals).expand(len(term.force), len(chosen), 3, 3)
        return DataTerm(
            term.stiffness.index_add(1, chosen, springs, alpha=LANDMARK_WEIGHT),
            term.force.index_add(1, chosen, self.goals.expand(len(term.force), -1, -1), alpha=LANDMARK_WEIGHT),
        )

    def _nearest(self, count: int) -> Tensor:
        return self.distances[:, :count].argmin(1)


def guide_from(reference: Registration | None, surfaces: list[Surface], template: Tensor) -> Guide:
    """Lead a `template` (V, 3) onto a mesh's poses as it lies on `reference`; with no landmarks, add nothing."""
    if reference is None or not len(reference.surface.mesh.landmarks):
        return Guide(template.new_zeros(0, len(template)), template.new_zeros(len(surfaces), 0, 3))

    def marked(surface: Surface) -> np.ndarray:
        return surface.normalised(surface.mesh.vertices[surface.mesh.landmarks])

    distances = torch.cdist(reference.tensor(marked(reference.surface)), reference.points)
    return Guide(distances, reference.tensor(np.stack([marked(surface) for surface in surfaces])))
