"""The generator g(z, s): AdaIN blocks, and a skinned or a blending output layer."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from dilo_backend.geometry.rotations import axes_to_rotation, rotate
from dilo_backend.model.adain import Modulator, conditioned, entry_size
from dilo_backend.model.architecture import Architecture
from dilo_backend.model.linear import Linear, linear


class Skinning(nn.Module):
    """Blends the motion of learned parts into vertices, keeping neighbouring parts joined.

    Limbs turn without shrinking and keep their lengths for any shape, which a linear output layer has to
    learn pose by pose. Parts, weights and joints all come from the training meshes: no rig is involved.
    """

    joined: Tensor
    placement: Tensor

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.rest = Linear(size.shape_size, 3 * size.vertices)
        self.joints = Linear(size.shape_size, 3 * size.joints)
        self.logits = nn.Parameter(torch.zeros(size.vertices, size.parts))
        # +1 and -1 for the two parts at each joint, and the least-squares inverse that closes the gaps.
        self.register_buffer("joined", torch.zeros(size.joints, size.parts))
        self.register_buffer("placement", torch.zeros(size.parts, size.joints))

    def motions(self, joints: Tensor, rotations: Tensor, offsets: Tensor) -> Tensor:
        """The parts' matrices (B, K, 3, 4), for their rotations (B, K, 3, 3) and extra offsets (B, K, 3)."""
        # Parts and joints go last in memory, where the elementwise work vectorises.
        turns = rotations.movedim(1, -1).contiguous()
        gaps = rotate(linear(turns, self.joined).movedim(-1, 1), joints.mT.contiguous().mT)
        shifts = (offsets - linear(gaps.mT, self.placement).mT).mT
        return torch.cat([turns, shifts[:, :, None]], 2).movedim(-1, 1)

    def forward(self, rest: Tensor, motions: Tensor, points: slice | Tensor) -> Tensor:
        """Pose rest points (B, V, 3) by the parts' matrices."""
        # Vertices go last, where the elementwise work vectorises.
        x, y, z, shift = linear(
            motions.permute(0, 3, 2, 1).contiguous(), chosen(self.logits, 0, points).softmax(1)
        ).unbind(1)
        along_x, along_y, along_z = rest.mT[:, :, None].unbind(1)
        return shift.addcmul(x, along_x).addcmul(y, along_y).addcmul(z, along_z).mT


class Generator(nn.Module):
    """The layers that both kinds of output share."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.modulator = Modulator(size.shape_size, size.width // 2, [size.width] * size.blocks) if size.adain else None
        self.entry = Linear(entry_size(size), size.width)
        self.blocks = nn.ModuleList(
            nn.Sequential(Linear(size.width, size.width), nn.SiLU(), Linear(size.width, size.width))
            for _ in range(size.blocks)
        )

    def forward(self, deformation: Tensor, shape: Tensor, points: slice | Tensor = slice(None)) -> Tensor:
        """Template vertices (B, V, 3), or the chosen `points` of them, for codes (B, ...) of each kind."""
        shape = torch.atleast_2d(shape)
        features = self.features(deformation, shape)
        with full_precision(features):
            return self.output(deformation.float(), shape.float(), features.float(), points)

    def features(self, deformation: Tensor, shape: Tensor) -> Tensor:
        code, styles = conditioned(self.modulator, deformation, shape, len(self.blocks))
        features = self.entry(code)
        for block, style in zip(self.blocks, styles, strict=True):
            features = features + block(style(features))  # Equation 3.
        return silu(features)

    def output(self, deformation: Tensor, shape: Tensor, features: Tensor, points: slice | Tensor) -> Tensor:
        raise NotImplementedError


class SkinnedGenerator(Generator):
    def __init__(self, size: Architecture) -> None:
        super().__init__(size)
        # Per part: two axes of its rotation from the code directly, then the blocks' corrections and offset.
        self.axes = Linear(size.deformation_size, 6 * size.parts)
        self.exit = Linear(size.width, 9 * size.parts, bias=False)
        nn.init.zeros_(self.exit.weight)
        self.skinning = Skinning(size)

    def output(self, deformation: Tensor, shape: Tensor, features: Tensor, points: slice | Tensor) -> Tensor:
        rest = at_points(self.skinning.rest, shape, points)
        return self.skinning(rest, self.motions(deformation, shape, features), points)

    def motions(self, deformation: Tensor, shape: Tensor, features: Tensor) -> Tensor:
        joints = self.skinning.joints(shape).unflatten(-1, (-1, 3))
        motion = self.exit(features).unflatten(-1, (-1, 3, 3))
        axes = self.axes(deformation).unflatten(-1, (-1, 2, 3)) + 0.1 * motion[:, :, :2]
        # The small factors keep one learning rate fit for all: offsets are a hundredth of an axis in size.
        return self.skinning.motions(joints, axes_to_rotation(axes), 0.01 * motion[:, :, 2])


class BlendGenerator(Generator):
    """For faces, where skin slides and nothing turns far: blend shapes, whose amounts the blocks suit to the shape."""

    def __init__(self, size: Architecture) -> None:
        super().__init__(size)
        self.exit = Linear(size.width, size.deformation_size, bias=False)
        nn.init.zeros_(self.exit.weight)
        self.rest = Linear(size.shape_size, 3 * size.vertices)
        self.blends = Linear(size.deformation_size, 3 * size.vertices)

    def output(self, deformation: Tensor, shape: Tensor, features: Tensor, points: slice | Tensor) -> Tensor:
        return at_points(self.rest, shape, points) + at_points(self.blends, self.amounts(deformation, features), points)

    def amounts(self, deformation: Tensor, features: Tensor) -> Tensor:
        return deformation + 0.1 * self.exit(features)


def at_points(layer: nn.Linear, codes: Tensor, points: slice | Tensor) -> Tensor:
    """Some of the vertices (B, P, 3) of a layer that gives all X, then all Y, then all Z."""
    weight, bias = layer.weight.unflatten(0, (3, -1)), layer.bias.unflatten(0, (3, -1))
    return (torch.einsum("bs,cvs->bcv", codes, chosen(weight, 1, points)) + chosen(bias, 1, points)).mT


def chosen(values: Tensor, dim: int, points: slice | Tensor) -> Tensor:
    """Return some `points` along a dimension. The gradient of plain indexing would sort them first."""
    return values.index_select(dim, points) if isinstance(points, Tensor) else values[(slice(None),) * dim + (points,)]


def full_precision(features: Tensor) -> torch.autocast:
    """Coordinates need more than the three digits of mixed precision."""
    return torch.autocast(features.device.type, enabled=False)
