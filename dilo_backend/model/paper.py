"""The networks as the paper's supplement sizes them. docs/paper.md lists the readings that they rest on."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from dilo_backend.model.adain import Modulator, conditioned, entry_size
from dilo_backend.model.architecture import Architecture
from dilo_backend.model.encoder import boxed
from dilo_backend.model.generator import at_points, full_precision

ENTRY_WIDTHS = (512, 1024, 4096)
ADAIN_WIDTHS = (16, 64, 256, 1024, 4096)
EXIT_WIDTH = 64
POINT_WIDTHS = (3, 50, 100, 200, 300)
HEAD_WIDTH = 500
# The paper gives none of these.
SLOPE = 0.2
MODULATOR_WIDTH = 256
TRANSFORM_WIDTHS = (32, 64, 128)


class PaperGenerator(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.modulator = Modulator(size.shape_size, MODULATOR_WIDTH, ADAIN_WIDTHS) if size.adain else None
        self.entry = _linear_layers(entry_size(size), *ENTRY_WIDTHS)
        self.styled = _linear_layers(ENTRY_WIDTHS[-1], *ADAIN_WIDTHS)
        self.exit = nn.Linear(ADAIN_WIDTHS[-1], EXIT_WIDTH)
        self.coordinates = nn.Linear(EXIT_WIDTH, 3 * size.vertices)

    def forward(self, deformation: Tensor, shape: Tensor, points: slice | Tensor = slice(None)) -> Tensor:
        """Template vertices (B, V, 3), or the chosen `points` of them, for codes (B, ...) of each kind."""
        features, styles = conditioned(
            self.modulator, deformation, shape.expand(len(deformation), -1), len(self.styled)
        )
        for layer in self.entry:
            features = leaky_relu(layer(features), SLOPE)
        for layer, style in zip(self.styled, styles, strict=True):
            features = leaky_relu(style(layer(features)), SLOPE)  # Equation 3.
        features = leaky_relu(self.exit(features), SLOPE)
        with full_precision(features):
            return at_points(self.coordinates, features.float(), points)


class Transform(nn.Module):
    """PointNet's transform network: it multiplies features (B, P, C) by a matrix that it predicts from them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.per_point = _normalised_layers(channels, *TRANSFORM_WIDTHS)
        self.head = _normalised_layers(*TRANSFORM_WIDTHS[::-1])
        self.matrix = nn.Linear(TRANSFORM_WIDTHS[0], channels**2)
        nn.init.zeros_(self.matrix.weight)
        self.matrix.bias = nn.Parameter(torch.eye(channels).flatten())

    def forward(self, features: Tensor) -> Tensor:
        pooled = _at_each_point(self.per_point, features).max(1).values
        return features @ self.matrix(self.head(pooled)).unflatten(1, (features.shape[2], -1))


class PaperEncoder(nn.Module):
    """Points (B, P, 3) to codes (B, code_size), with a transform before the first and the third convolution."""

    def __init__(self, code_size: int) -> None:
        super().__init__()
        self.input_transform = Transform(3)
        self.early = _normalised_layers(3, *POINT_WIDTHS[:2])
        self.feature_transform = Transform(POINT_WIDTHS[1])
        self.late = _normalised_layers(*POINT_WIDTHS[1:])
        self.head = nn.Sequential(_normalised_layers(POINT_WIDTHS[-1], HEAD_WIDTH), nn.Linear(HEAD_WIDTH, code_size))

    def forward(self, points: Tensor) -> Tensor:
        features = _at_each_point(self.early, self.input_transform(boxed(points)))
        return self.head(_at_each_point(self.late, self.feature_transform(features)).max(1).values)


def _linear_layers(*widths: int) -> nn.ModuleList:
    layers = [nn.Linear(*pair) for pair in pairwise(widths)]
    # PyTorch's usual start shrinks the signal at each layer, and after eight the code would be lost in the biases.
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, SLOPE)
        nn.init.zeros_(layer.bias)
    return nn.ModuleList(layers)


def _normalised_layers(*widths: int) -> nn.Sequential:
    triples = ((nn.Linear(*pair), nn.BatchNorm1d(pair[1]), nn.ReLU(True)) for pair in pairwise(widths))
    return nn.Sequential(*(layer for triple in triples for layer in triple))


def _at_each_point(layers: nn.Module, features: Tensor) -> Tensor:
    """A 1D convolution of width one is a linear layer on every point, and is faster written so."""
    return layers(features.flatten(0, 1)).unflatten(0, features.shape[:2])
