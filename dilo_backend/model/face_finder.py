"""The face finder: a network that looks at a depth image of a mesh, and marks the landmarks of a face in any style."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, group_norm, interpolate, silu

from dilo_backend.geometry.raster import rasterise
from dilo_backend.geometry.surface import area_vectors, unit
from dilo_backend.model.rigged.binding_network import Block

# The side of an image in pixels, and of the cells that vote for the landmarks.
PIXELS, CELL = 64, 4
# An image's channels: cover, depth, the normal's X and Z, how small the loose piece is, and how fine the triangles are.
COVER, DEPTH, SIDEWAYS, UPWARDS, SMALLNESS, FINENESS = range(6)
# In pixels: the unit of depth, and how far under the surface a triangle still counts, as between closed lips.
DEPTH_UNIT, SKIN_DEPTH = 12.0, 2.5
# In a close look, the landmarks lie this many pixels from their middle, as a root mean square.
CLOSE_SPREAD = 16.0
WIDTHS = 24, 48, 96

# Where the landmarks lie on the average head, in millimetres: those in the middle, and those on its left.
_MIDDLE = {
    "forehead": (0, -46, 75),
    "bridge": (0, -47, 30),
    "nose tip": (0, -67, -10),
    "nose base": (0, -55, -23),
    "nose lip": (0, -57, -34),
    "lips": (0, -52, -39),
    "chin lip": (0, -52, -49),
    "chin": (0, -42, -76),
}
_LEFT = {
    "eye inner": (18, -34, 28.5),
    "eye upper inner": (24, -35.5, 32.5),
    "eye upper": (31, -37.5, 35),
    "eye upper outer": (39, -34, 34),
    "eye outer": (45, -29.5, 30),
    "eye lower outer": (39, -34, 26.5),
    "eye lower": (31, -36, 25),
    "eye lower inner": (24, -34.5, 26.5),
    "brow inner": (18, -46, 49),
    "brow outer": (48, -34, 50),
    "nose wing": (17, -46, -15),
    "lips half": (13, -48.5, -39),
    "lips corner": (24, -42, -40.5),
    "cheek": (45, -30, -5),
    "jaw front": (28, -26, -68),
    "jaw back": (54, 12, -42),
    "temple": (68, 8, 30),
}
PLACES = np.array([*_MIDDLE.values(), *_LEFT.values(), *(np.array([*_LEFT.values()]) * (-1, 1, 1))], np.float32)
NAMES = [*_MIDDLE, *(f"{side} {name}" for side in ("left", "right") for name in _LEFT)]
# Each landmark's mirror image.
OPPOSITE = np.abs(PLACES[:, None] * (-1, 1, 1) - PLACES).sum(2).argmin(1)


def named(*words: str) -> np.ndarray:
    """Return the numbers of the landmarks whose names have all these words."""
    return np.array([number for number, name in enumerate(NAMES) if set(words) <= set(name.split())])


def spread_of(landmarks: np.ndarray) -> float:
    """Return the root-mean-square distance of landmarks (K, 3) from their middle, as seen along Y."""
    return float(np.sqrt(landmarks[:, ::2].var(0).sum()))


def depth_image(vertices: np.ndarray, faces: np.ndarray, piece_areas: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the image (6, PIXELS, PIXELS) of a mesh seen along Y, by X and then Z, and the Y of zero depth.

    `vertices` are in pixels from the image's middle, and `piece_areas` (F,) are those of each face's loose piece.
    """
    vertices = (vertices + np.array([1, 0, 1]) * (PIXELS - 1) / 2).astype(np.float32)
    depths, triangles = rasterise(vertices, faces, PIXELS)
    covered, image = triangles >= 0, np.zeros((6, PIXELS, PIXELS), np.float32)
    if not covered.any():
        return image, 0.0
    seen, middle = triangles[covered], depths[PIXELS // 4 : -PIXELS // 4, PIXELS // 4 : -PIXELS // 4]
    zero = float(np.median(middle[np.isfinite(middle)] if np.isfinite(middle).any() else depths[covered]))
    normals = unit(area_vectors(vertices, faces[seen]))
    normals *= -np.sign(normals[:, 1:2])  # Whatever the winding.
    image[COVER, covered] = 1
    image[DEPTH, covered] = ((depths[covered] - zero) / DEPTH_UNIT).clip(-3, 3)
    image[SIDEWAYS, covered], image[UPWARDS, covered] = 2 * normals[:, ::2].T
    image[SMALLNESS, covered] = (np.log(piece_areas[seen].max() / piece_areas[seen]) / 3).clip(0, 2)

    x, y, z = vertices.T
    inside = np.flatnonzero((np.minimum(x, z) > -0.5) & (np.maximum(x, z) < PIXELS - 0.5))
    pixel = (x[inside].round() * PIXELS + z[inside].round()).astype(int)
    counts = np.bincount(pixel, y[inside] < depths.ravel()[pixel] + SKIN_DEPTH, PIXELS**2).reshape(PIXELS, PIXELS)
    image[FINENESS] = covered * np.log1p(counts / max(counts[covered].mean(), 0.5)) / 2
    return image, zero


@dataclass(frozen=True)
class Sighting:
    """What the network says of B images, in pixels from their middle.

    Each of the C cells has a vote (B, K, C, 3) for each landmark, which counts by the softmax of `strengths`
    (B, K, C). `is_face` (B,) is the logit that an upright face is seen from about the front.
    """

    votes: Tensor
    strengths: Tensor
    is_face: Tensor

    @property
    def landmarks(self) -> Tensor:
        return (self.strengths.softmax(2)[..., None] * self.votes).sum(2)


class Convolution(nn.Module):
    """A normalised, activated layer. Its weights are a matrix, which Muon can orthogonalise."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.stride, self.side = stride, 2 + stride
        self.weight = nn.Parameter(torch.randn(outputs, self.side**2 * inputs) / (self.side * inputs**0.5))
        self.gain, self.bias = nn.Parameter(torch.ones(outputs)), nn.Parameter(torch.zeros(outputs))

    def forward(self, image: Tensor) -> Tensor:
        kernel = self.weight.unflatten(1, (self.side, self.side, -1)).permute(0, 3, 1, 2)
        return silu(group_norm(conv2d(image, kernel, None, self.stride, 1), 4, self.gain, self.bias))


class FaceFinder(nn.Module):
    """A U-Net with a transformer at its bottom."""

    cells: Tensor

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.blocks = nn.ModuleDict(
            {
                "down": nn.Sequential(
                    Convolution(6, fine, 2), Convolution(fine, middle, 2), Convolution(middle, middle)
                ),
                "bottom": Convolution(middle, coarse, 2),
                "attention": nn.Sequential(Block(coarse), Block(coarse), nn.LayerNorm(coarse)),
                "narrow": nn.Linear(coarse, middle),
                "up": nn.Sequential(Convolution(middle, middle), Convolution(middle, middle)),
            }
        )
        self.places = nn.Parameter(0.1 * torch.randn((PIXELS // CELL // 2) ** 2, coarse))
        self.vote, self.flag = nn.Linear(middle, 4 * len(PLACES)), nn.Linear(coarse, 1)
        steps = torch.arange(0, PIXELS, CELL) + (CELL - PIXELS) / 2
        self.register_buffer("cells", torch.cartesian_prod(steps, torch.zeros(1), steps), persistent=False)

    def forward(self, images: Tensor) -> Sighting:
        near = self.blocks["down"](images.contiguous(memory_format=torch.channels_last))
        far = self.blocks["bottom"](near)
        tokens = self.blocks["attention"](far.flatten(2).mT + self.places)
        context = self.blocks["narrow"](tokens).mT.unflatten(2, far.shape[2:])
        features = self.blocks["up"](near + interpolate(context, scale_factor=2.0)).flatten(2)
        outputs = (self.vote.weight @ features + self.vote.bias[:, None]).unflatten(1, (-1, 4))
        depths = DEPTH_UNIT * avg_pool2d(images[:, DEPTH], CELL).flatten(1)
        centres = self.cells.T + depths[:, None] * images.new_tensor([[0], [1], [0]])
        votes = centres[:, None] + CELL * outputs[:, :, :3]
        return Sighting(votes.mT, 3 * outputs[:, :, 3], self.flag(tokens.mean(1))[:, 0])
