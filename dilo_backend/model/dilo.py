"""A whole DiLO model."""

import torch
from torch import Tensor, nn

from dilo_backend.model.architecture import Architecture
from dilo_backend.model.encoder import Encoder
from dilo_backend.model.generator import BlendGenerator, SkinnedGenerator
from dilo_backend.model.template import Template


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Model(nn.Module):
    """The generator, the two encoders, the template, and what the training set's codes looked like."""

    example_deformations: Tensor
    shape_mean: Tensor
    shape_covariance: Tensor

    def __init__(self, size: Architecture, template: Template, name: str = "model") -> None:
        super().__init__()
        self.size = size
        self.template = template
        self.name = name
        # The deformation codes of the poses that had names in the training set.
        self.named_poses: dict[str, list[float]] = {}
        self.generator = SkinnedGenerator(size) if size.parts else BlendGenerator(size)
        self.deformation_encoder = Encoder(size.deformation_size, size.encoder_width)
        # A shape is far easier to read than a pose.
        self.shape_encoder = Encoder(size.shape_size, size.encoder_width // 2)
        self.register_buffer("example_deformations", torch.zeros(size.examples, size.deformation_size))
        self.register_buffer("shape_mean", torch.zeros(size.shape_size))
        self.register_buffer("shape_covariance", torch.eye(size.shape_size))

    @property
    def device(self) -> torch.device:
        return self.shape_mean.device

    def tensor(self, values: object) -> Tensor:
        """An array as float32 on the model's device."""
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def encode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Deformation and shape codes of upright point sets (B, P, 3), whose first points cover the surface."""
        points = points[:, : self.size.encoder_points]
        return self.deformation_encoder(points), self.shape_encoder(points)
