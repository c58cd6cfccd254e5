"""A whole DiLO model."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import torch
from torch import Tensor, nn

from dilo_backend.cuda import cuda_usable
from dilo_backend.data.mesh import NEUTRAL
from dilo_backend.geometry.graph import joined_pieces
from dilo_backend.model.architecture import Architecture
from dilo_backend.model.detail import Detail
from dilo_backend.model.encoder import Encoder
from dilo_backend.model.face_finder import FaceFinder
from dilo_backend.model.generator import BlendGenerator, SkinnedGenerator
from dilo_backend.model.keypoints import Keypoints
from dilo_backend.model.paper import PaperEncoder, PaperGenerator
from dilo_backend.model.rigged.rigging import Rigging
from dilo_backend.model.template import Template

BLINKS, GLANCES, JAW_OPEN = ("eyeBlinkLeft", "eyeBlinkRight"), ("eyeLookInLeft", "eyeLookInRight"), "jawOpen"


def best_device() -> torch.device:
    return torch.device("cuda" if cuda_usable() else "cpu")


class Kind(StrEnum):
    """What a model is of, which decides how a transfer uses it."""

    # Learned parts that turn; the same with a named skeleton; a head with ARKit's expressions; any other sliding skin.
    BODY = "body"
    RIGGED = "rigged"
    FACE = "face"
    SURFACE = "surface"


@dataclass(frozen=True)
class Record:
    """How a model was trained: the settings, a digest of the data set, and the identities that it saw and did not."""

    config: dict[str, Any] = field(default_factory=dict)
    data: str = ""
    trained: list[str] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)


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
        self.detail = Detail.none(template)
        self.record = Record()
        self.kind = Kind.SURFACE if size.blends else Kind.BODY
        self.rigging: Rigging | None = None
        self.finder: FaceFinder | None = None
        self.generator, self.deformation_encoder, self.shape_encoder = _networks(size)
        code_size = size.deformation_size + size.shape_size
        self.keypoints = Keypoints(size.keypoints, code_size) if size.keypoints else None
        self.register_buffer("example_deformations", torch.zeros(size.examples, size.deformation_size))
        self.register_buffer("shape_mean", torch.zeros(size.shape_size))
        self.register_buffer("shape_covariance", torch.eye(size.shape_size))

    @property
    def device(self) -> torch.device:
        return self.shape_mean.device

    def has_face(self) -> bool:
        """Return whether it has the expressions that a face is read from, and loose eyes, teeth and tongue."""
        pieces = joined_pieces(self.template.edges, len(self.template.vertices))
        return {NEUTRAL, *BLINKS, *GLANCES, JAW_OPEN} <= set(self.named_poses) and pieces.max() >= 5

    def tensor(self, values: object) -> Tensor:
        """An array as float32 on the model's device."""
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def encode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the PointNets' deformation and shape codes of upright points (B, P, 3), whose first cover a mesh."""
        points = points[:, : self.size.encoder_points]
        return self.deformation_encoder(points).float(), self.shape_encoder(points).float()

    def encode_vertices(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the codes of the template's upright vertices (B, V, 3), by the keypoint encoder if there is one."""
        if self.keypoints is None:
            return self.encode(points)
        codes = self.keypoints(points)
        return codes[:, : self.size.deformation_size], codes[:, self.size.deformation_size :]


def _networks(size: Architecture) -> tuple[SkinnedGenerator | BlendGenerator | PaperGenerator, nn.Module, nn.Module]:
    """The generator, the deformation encoder and the shape encoder."""
    if size.paper_networks:
        return PaperGenerator(size), PaperEncoder(size.deformation_size), PaperEncoder(size.shape_size)
    return (
        SkinnedGenerator(size) if size.skins else BlendGenerator(size),
        Encoder(size.deformation_size, size.encoder_width),
        # A shape is far easier to read than a pose.
        Encoder(size.shape_size, size.encoder_width // 2),
    )
