"""The generator g(z, s): AdaIN blocks, and a skinned or a blending output layer."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from dilo_backend.geometry.rotations import axes_to_rotation, rotate
from dilo_backend.model.adain import Modulator, conditioned, entry_size
from dilo_backend.model.architecture import Architecture


class Skinning(nn.Module):
    """Blends the motion of learned parts into vertices, keeping neighbouring parts joined.

    Limbs turn without shrinking and keep their lengths for any shape, which a linear output layer has to
    learn pose by pose. Parts, weights and joints all come from the training meshes: no rig is involved.
    """

    joined: Tensor
    placement: Tensor

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.rest = nn.Linear(size.shape_size, 3 * size.vertices)
        self.joints = nn.Linear(size.shape_size, 3 * size.joints)
        self.logits = nn.Parameter(torch.zeros(size.vertices, size.parts))
        # +1 and -1 for the two parts at each joint, and the least-squares inverse that closes the gaps.
        self.register_buffer("joined", torch.zeros(size.joints, size.parts))
        self.register_buffer("placement", torch.zeros(size.parts, size.joints))

    def forward(self, shape: Tensor, rotations: Tensor, offsets: Tensor, points: slice | Tensor) -> Tensor:
        joints = self.joints(shape).unflatten(-1, (-1, 3))
        return self.skin(at_points(self.rest, shape, points), joints, rotations, offsets, points)

    def skin(self, rest: Tensor, joints: Tensor, rotations: Tensor, offsets: Tensor, points: slice | Tensor) -> Tensor:
        """Pose rest points (B, V, 3) by the parts' rotations (B, K, 3, 3) and extra offsets (B, K, 3)."""
        gaps = rotate((self.joined @ rotations.flatten(-2)).unflatten(-1, (3, 3)), joints)
        affine = torch.cat([rotations, (offsets - self.placement @ gaps)[..., None]], -1)
        # Vertices go last, where the elementwise work vectorises.
        x, y, z, shift = (affine.permute(0, 3, 2, 1).contiguous() @ self.logits[points].softmax(1).T).unbind(1)
        along_x, along_y, along_z = rest.mT[:, :, None].unbind(1)
        return shift.addcmul(x, along_x).addcmul(y, along_y).addcmul(z, along_z).mT


class Generator(nn.Module):
    """The layers that both kinds of output share."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.modulator = Modulator(size.shape_size, size.width // 2, [size.width] * size.blocks) if size.adain else None
        self.entry = nn.Linear(entry_size(size), size.width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(size.width, size.width), nn.SiLU(), nn.Linear(size.width, size.width))
            for _ in range(size.blocks)
        )

    def forward(self, deformation: Tensor, shape: Tensor, points: slice | Tensor = slice(None)) -> Tensor:
        """Template vertices (B, V, 3), or the chosen `points` of them, for codes (B, ...) of each kind."""
        shape = torch.atleast_2d(shape)
        code, styles = conditioned(self.modulator, deformation, shape, len(self.blocks))
        features = self.entry(code)
        for block, style in zip(self.blocks, styles, strict=True):
            features = features + block(style(features))  # Equation 3.
        with full_precision(features):
            return self.output(deformation.float(), shape.float(), silu(features).float(), points)

    def output(self, deformation: Tensor, shape: Tensor, features: Tensor, points: slice | Tensor) -> Tensor:
        raise NotImplementedError


class SkinnedGenerator(Generator):
    def __init__(self, size: Architecture) -> None:
        super().__init__(size)
        # Per part: two axes of its rotation from the code directly, then the blocks' corrections and offset.
        self.axes = nn.Linear(size.deformation_size, 6 * size.parts)
        self.exit = nn.Linear(size.width, 9 * size.parts, bias=False)
        nn.init.zeros_(self.exit.weight)
        self.skinning = Skinning(size)

    def output(self, deformation: Tensor, shape: Tensor, features: Tensor, points: slice | Tensor) -> Tensor:
        motion = self.exit(features).unflatten(-1, (-1, 3, 3))
        axes = self.axes(deformation).unflatten(-1, (-1, 2, 3)) + 0.1 * motion[:, :, :2]
        # The small factors keep one learning rate fit for all: offsets are a hundredth of an axis in size.
        return self.skinning(shape, axes_to_rotation(axes), 0.01 * motion[:, :, 2], points)


class BlendGenerator(Generator):
    """For faces, where skin slides and nothing turns far: blend shapes, whose amounts the blocks suit to the shape."""

    def __init__(self, size: Architecture) -> None:
        super().__init__(size)
        self.exit = nn.Linear(size.width, size.deformation_size, bias=False)
        nn.init.zeros_(self.exit.weight)
        self.rest = nn.Linear(size.shape_size, 3 * size.vertices)
        self.blends = nn.Linear(size.deformation_size, 3 * size.vertices)

    def output(self, deformation: Tensor, shape: Tensor, features: Tensor, points: slice | Tensor) -> Tensor:
        amounts = deformation + 0.1 * self.exit(features)
        return at_points(self.rest, shape, points) + at_points(self.blends, amounts, points)


def at_points(layer: nn.Linear, codes: Tensor, points: slice | Tensor) -> Tensor:
    """Some of the vertices (B, P, 3) of a layer that gives all X, then all Y, then all Z."""
    weight, bias = layer.weight.unflatten(0, (3, -1)), layer.bias.unflatten(0, (3, -1))
    return (torch.einsum("bs,cvs->bcv", codes, weight[:, points]) + bias[:, points]).mT


def full_precision(features: Tensor) -> torch.autocast:
    """Coordinates need more than the three digits of mixed precision."""
    return torch.autocast(features.device.type, enabled=False)
