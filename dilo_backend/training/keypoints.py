"""Fit the keypoint encoder, by ridge regression on meshes that the generator makes."""

import torch
from torch import Tensor, nn

from dilo_backend.geometry.rotations import vector_to_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.model.keypoints import EDGES, Keypoints
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.stages import Codes
from dilo_backend.training.start.reduce import TrainingSet

# For each keypoint. The encoder has 11 inputs for each, and needs several meshes for each of those.
MESHES = 48
# Meshes that are made at once, and whose warps share their wavelengths.
BATCH = 32
# As a share of each input's variance.
RIDGE = 3e-3
# A pose moves by this share of the difference between two others, which fills the gaps between a few hundred.
POSE_JITTER = 0.3
# Radians by which a mesh may lean once its trunk is aligned.
TILT = 0.04
# At a `variety` of one, as the generated heads differ: a warp's slope, the least and greatest length over which it
# turns, and the size of the regions that take another shape. Lengths are shares of the root of a mesh's area.
WARP_SLOPE, WARP_LENGTHS, REGION = 0.1, (0.02, 0.3), 0.08
WAVES = 96
# Some identities stray much further than most: the deviation of the logarithm.
SPREAD = 0.4
# What never moves still gets keypoints, as if it moved by this share of the mean.
STILLNESS = 0.1


@torch.no_grad()
def fitted_keypoints(model: Model, count: int, data: TrainingSet, codes: Codes, config: TrainingConfig) -> Keypoints:
    """Return an encoder with `count` keypoints."""
    torch.manual_seed(config.seed)
    encoder = Keypoints(count, model.size.deformation_size + model.size.shape_size).to(model.device)
    _choose_keypoints(encoder, model)
    batches = (_made_up(model, data, codes, encoder.indices, config.variety) for _ in range(MESHES * count // BATCH))
    features, wanted = zip(*((encoder.features(points), own) for points, own in batches), strict=True)
    _regress(encoder.exit, torch.cat(features), torch.cat(wanted))
    return encoder.eval().requires_grad_(False)


def _choose_keypoints(encoder: Keypoints, model: Model) -> None:
    """Sample farthest points, more densely where poses move the mesh most, and join each to the nearest before it."""
    vertices = model.tensor(model.template.vertices)
    motion = model.generator(model.example_deformations[:256], model.shape_mean).var(0).sum(1).sqrt()
    density = (motion / motion.mean().clamp_min(1e-20) + STILLNESS).sqrt()
    gaps = (vertices - vertices.mean(0)).norm(dim=1)
    for number in range(len(encoder.indices)):
        encoder.indices[number] = index = (gaps * density).argmax()
        distances = (vertices - vertices[index]).norm(dim=1)
        gaps = gaps.minimum(distances) if number else distances
    apart = torch.cdist(vertices[encoder.indices], vertices[encoder.indices])
    later = torch.ones_like(apart).triu() + torch.eye(len(apart)).to(apart)
    encoder.neighbours.copy_((apart + apart.max() * later).topk(EDGES, largest=False).indices)


def _made_up(model: Model, data: TrainingSet, codes: Codes, points: Tensor, variety: float) -> tuple[Tensor, Tensor]:
    """Return some `points` (B, P, 3) of a batch of meshes in new poses and shapes, and their joined codes (B, C)."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(BATCH, *shape, device=model.device)

    def shapes() -> Tensor:
        return (
            model.shape_mean + normal(len(codes.shapes)) @ (codes.shapes - model.shape_mean) / len(codes.shapes) ** 0.5
        )

    rows = torch.randint(len(data.meshes), (4, BATCH))
    pose, towards, away, own = codes.deformations[rows]
    deformation, shape = pose + POSE_JITTER * (towards - away), shapes()
    meshes, rest = model.generator(deformation, shape, points), model.tensor(model.template.vertices)[points]
    # A few identities do not span a new one. Regions of another shape and smooth warps stand for the rest.
    strength = variety * (SPREAD * normal(1, 1)).exp()
    regions = normal(WAVES) @ _waves(rest, rest.new_full((WAVES,), REGION))
    meshes = meshes + strength * regions[..., None] * (model.generator(deformation, shapes(), points) - meshes) / 2**0.5
    lengths = WARP_LENGTHS[0] * (WARP_LENGTHS[1] / WARP_LENGTHS[0]) ** torch.rand(WAVES, device=model.device)
    meshes += strength * WARP_SLOPE * (normal(3, WAVES) * lengths @ _waves(rest, lengths)).mT
    # What the generator misses of a real mesh is noise that the encoder must not rely on.
    meshes += data.meshes[rows[3]].to(meshes)[:, points] - model.generator(
        own, codes.shapes[data.groups[rows[3]]], points
    )
    return meshes @ vector_to_rotation(TILT * normal(3)), torch.cat([deformation, shape], 1)


def _waves(points: Tensor, lengths: Tensor) -> Tensor:
    """Return random Fourier features (W, V) of points (V, 3). A normal mix is a smooth field of unit variance."""
    directions = torch.randn(len(lengths), 3, device=points.device) / lengths[:, None]
    phases = 2 * torch.pi * torch.rand_like(lengths)[:, None]
    return (directions @ points.T + phases).sin() * (2 / len(lengths)) ** 0.5


def _regress(layer: nn.Module, inputs: Tensor, wanted: Tensor) -> None:
    """Set a linear layer by ridge regression."""
    mean, wanted_mean = inputs.mean(0), wanted.mean(0)
    centred = inputs - mean
    gram = (centred.T @ centred).double()
    variances = gram.diagonal()
    variances += RIDGE * (variances + 0.01 * variances.mean()) + 1e-20
    weight = torch.cholesky_solve((centred.T @ (wanted - wanted_mean)).double(), torch.linalg.cholesky(gram)).T.float()
    layer.load_state_dict({"weight": weight, "bias": wanted_mean - weight @ mean})
