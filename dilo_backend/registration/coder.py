"""Encode meshes whose vertices are in the template's order."""

import torch
from torch import Tensor

from dilo_backend.geometry.procrustes import similarity
from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.registration.fit import Fits
from dilo_backend.registration.latent import Refiner


class Coder:
    """Encodes meshes: finds their codes, and the similarity transforms that align the generator's output to them.

    With `refine`, latent optimisation follows the encoders, as in a transfer.
    """

    def __init__(self, model: Model, refine: bool) -> None:
        self.model, self.refiner = model, Refiner(model) if refine else None

    @torch.no_grad()
    def __call__(self, points: Tensor) -> Fits:
        """Return the codes and transforms of meshes (B, V, 3) in template order, at any place and scale."""
        model = self.model
        centred = points - points.mean(1, keepdim=True)
        facing = best_rotation(model.tensor(model.template.vertices), centred, model.tensor(model.template.core))
        deformation, shape = model.encode_vertices(centred @ facing)
        if self.refiner:
            joined = self.refiner(torch.cat([deformation, shape], 1), centred)
            deformation, shape = joined.split([deformation.shape[1], shape.shape[1]], 1)
        return Fits(deformation, shape, *similarity(model.generator(deformation, shape), points))
