"""How the shape code reaches a generator's layers."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from dilo_backend.model.architecture import Architecture
from dilo_backend.model.linear import Linear

Style = Callable[[Tensor], Tensor]


def adain(features: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    """Equation 1: normalise each sample's features, then scale and shift them."""
    return gamma * layer_norm(features, features.shape[-1:]) + beta


class Modulator(nn.Module):
    """Equation 2: every AdaIN layer's gamma and beta from the shape code."""

    def __init__(self, shape_size: int, hidden: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        self.layers = nn.Sequential(Linear(shape_size, hidden), nn.SiLU(), Linear(hidden, 2 * sum(widths)))

    def forward(self, shape: Tensor) -> list[Style]:
        gammas, betas = (half.split(self.widths, -1) for half in self.layers(shape).chunk(2, -1))
        return [partial(adain, gamma=1 + gamma, beta=beta) for gamma, beta in zip(gammas, betas, strict=True)]


def entry_size(size: Architecture) -> int:
    return size.deformation_size + (0 if size.adain else size.shape_size)


def conditioned(
    modulator: Modulator | None, deformation: Tensor, shape: Tensor, layers: int
) -> tuple[Tensor, list[Style]]:
    """A generator's input, and what to apply at each of its AdaIN layers."""
    if modulator is None:
        return torch.cat([deformation, shape.expand(len(deformation), -1)], 1), [nn.Identity()] * layers
    return deformation, modulator(shape)
