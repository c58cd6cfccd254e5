"""Fit the encoders' keypoint layers, each by ridge regression on meshes that the generator makes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dilo_backend.geometry.rotations import vector_to_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.model.keypoints import EDGES, REACHES, Keypoints, standardised
from dilo_backend.progress import track
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.stages import Codes
from dilo_backend.training.start.reduce import TrainingSet

# For each keypoint. The last layer has 15 inputs for each, and needs several meshes for each of those.
MESHES = 64
# Meshes that are made at once, and whose warps share their wavelengths.
BATCH = 32
# As a share of each input's variance.
RIDGE = 1e-2
# A mesh keeps a uniform random share of its last error, to this power: most keep little, and a few nearly all.
SETBACK = 3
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
    """Return layers with `count` keypoints, each of which has learned to correct what those before it leave."""
    torch.manual_seed(config.seed)
    layers = Keypoints(count, model.size.deformation_size + model.size.shape_size).to(model.device)
    _choose_keypoints(layers, model)
    batches = [_made_up(model, data, codes, config.variety) for _ in range(MESHES * count // BATCH)]
    clouds, wanted = [meshes for meshes, _ in batches], torch.cat([own for _, own in batches])
    rough = torch.cat([torch.cat(model.encode(meshes, whole=True), 1) for meshes in clouds])

    places = torch.cat([meshes[:, layers.indices].flatten(1) for meshes in clouds])
    mean = places.mean(0)
    basis = torch.linalg.eigh(places.T.cov()).eigenvectors[:, -count:]
    layers.places.load_state_dict({"weight": basis, "bias": mean})
    layers.spacing.copy_(_distances(mean.view(-1, 3)).kthvalue(2).values.median())

    def inputs(read: Callable[..., Tensor], state: Tensor, *reach: float) -> Tensor:
        batches = zip(clouds, rough.split(BATCH), state.split(BATCH), strict=True)
        return torch.cat([read(*batch, *reach) for batch in batches])

    components = (places - mean) @ basis
    state = _regress(layers.start, rough, components)
    for layer, reach in track(list(zip(layers.layers, REACHES[:-1], strict=True)), "Stage 2: keypoint layers"):
        corrected = _regress(layer, inputs(layers.layer_input, state, reach), components)
        # A layer does better on these meshes than it will on new ones, so the next must meet greater errors too.
        state = corrected.lerp(state, torch.rand_like(state[:, :1]) ** SETBACK)
    _regress(layers.exit, inputs(layers.exit_input, state), wanted)
    return layers.eval().requires_grad_(False)


def _choose_keypoints(layers: Keypoints, model: Model) -> None:
    """Sample farthest points, more densely where poses move the mesh most, and join each to the nearest before it."""
    vertices = model.tensor(model.template.vertices)
    motion = model.generator(model.example_deformations[:256], model.shape_mean).var(0).sum(1).sqrt()
    density = (motion / motion.mean().clamp_min(1e-20) + STILLNESS).sqrt()
    gaps = (vertices - vertices.mean(0)).norm(dim=1)
    for number in range(len(layers.indices)):
        layers.indices[number] = index = (gaps * density).argmax()
        distances = (vertices - vertices[index]).norm(dim=1)
        gaps = gaps.minimum(distances) if number else distances
    apart = _distances(vertices[layers.indices])
    later = torch.ones_like(apart).triu() + torch.eye(len(apart)).to(apart)
    layers.neighbours.copy_((apart + apart.max() * later).topk(EDGES, largest=False).indices)


def _distances(points: Tensor) -> Tensor:
    return torch.cdist(points, points)


def _made_up(model: Model, data: TrainingSet, codes: Codes, variety: float) -> tuple[Tensor, Tensor]:
    """Return a batch of standardised meshes (B, V, 3) in new poses and shapes, and their joined codes (B, C)."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(BATCH, *shape, device=model.device)

    def shapes() -> Tensor:
        return (
            model.shape_mean + normal(len(codes.shapes)) @ (codes.shapes - model.shape_mean) / len(codes.shapes) ** 0.5
        )

    rows = torch.randint(len(data.meshes), (4, BATCH))
    pose, towards, away, own = codes.deformations[rows]
    deformation, shape = pose + POSE_JITTER * (towards - away), shapes()
    meshes, rest = model.generator(deformation, shape), model.tensor(model.template.vertices)
    # A few identities do not span a new one. Regions of another shape and smooth warps stand for the rest.
    strength = variety * (SPREAD * normal(1, 1)).exp()
    regions = normal(WAVES) @ _waves(rest, rest.new_full((WAVES,), REGION))
    meshes = meshes + strength * regions[..., None] * (model.generator(deformation, shapes()) - meshes) / 2**0.5
    lengths = WARP_LENGTHS[0] * (WARP_LENGTHS[1] / WARP_LENGTHS[0]) ** torch.rand(WAVES, device=model.device)
    meshes += strength * WARP_SLOPE * (normal(3, WAVES) * lengths @ _waves(rest, lengths)).mT
    # What the generator misses of a real mesh is noise that the layers must not rely on.
    meshes += data.meshes[rows[3]].to(meshes) - model.generator(own, codes.shapes[data.groups[rows[3]]])
    return standardised(meshes @ vector_to_rotation(TILT * normal(3))), torch.cat([deformation, shape], 1)


def _waves(points: Tensor, lengths: Tensor) -> Tensor:
    """Return random Fourier features (W, V) of points (V, 3). A normal mix is a smooth field of unit variance."""
    directions = torch.randn(len(lengths), 3, device=points.device) / lengths[:, None]
    phases = 2 * torch.pi * torch.rand_like(lengths)[:, None]
    return (directions @ points.T + phases).sin() * (2 / len(lengths)) ** 0.5


def _regress(layer: nn.Module, inputs: Tensor, wanted: Tensor) -> Tensor:
    """Set a linear layer by ridge regression, and return its outputs."""
    mean, wanted_mean = inputs.mean(0), wanted.mean(0)
    centred = inputs - mean
    gram = (centred.T @ centred).double()
    variances = gram.diagonal()
    variances += RIDGE * (variances + 0.01 * variances.mean()) + 1e-20
    weight = torch.cholesky_solve((centred.T @ (wanted - wanted_mean)).double(), torch.linalg.cholesky(gram)).T.float()
    layer.load_state_dict({"weight": weight, "bias": wanted_mean - weight @ mean})
    return layer(inputs)
