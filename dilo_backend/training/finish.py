"""What follows the stages: the model keeps a summary of its training codes, and gets its keypoint encoder."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from dilo_backend.data.mesh import NEUTRAL
from dilo_backend.datasets.split import some
from dilo_backend.model.dilo import Kind, Model
from dilo_backend.model.encoder import Encoder
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.keypoints import fitted_keypoints
from dilo_backend.training.stages import Codes
from dilo_backend.training.start.reduce import CHUNK, TrainingSet

# A trace of the pose in a shape code counts this many times as much as a trace of the shape that is lost.
LEAK_WEIGHT = 10
FILTERED_MESHES = 512


def finish(model: Model, data: TrainingSet, codes: Codes, config: TrainingConfig) -> None:
    model.eval().requires_grad_(False)
    codes = codes if config.latent_optimisation else _encoded(model, data)
    _remember_codes(model, data, codes, config.seed)
    _confine_shapes(model, data.group_count)
    if count := min(config.size.keypoints, model.template.coarse_nodes.stop):
        model.keypoints = fitted_keypoints(model, count, data, codes, config)
        model.size = replace(model.size, keypoints=count)
        _filter_shapes(model, model.keypoints.exit, data, codes)
    model.kind = Kind.FACE if model.has_face() else model.kind


def _encoded(model: Model, data: TrainingSet) -> Codes:
    chunks = (model.encode(chunk.to(model.device)) for chunk in data.meshes.split(CHUNK))
    deformations, shapes = map(torch.cat, zip(*chunks, strict=True))
    return Codes(deformations, torch.stack([each.mean(0) for each in shapes.split(data.groups.bincount().tolist())]))


def _remember_codes(model: Model, data: TrainingSet, codes: Codes, seed: int) -> None:
    order = torch.randperm(len(data.meshes), generator=torch.Generator().manual_seed(seed))
    model.example_deformations = codes.deformations[order[: model.size.examples]]
    model.shape_mean = codes.shapes.mean(0)
    model.shape_covariance = torch.atleast_2d(codes.shapes.T.cov())
    model.named_poses = _named_poses(data, codes.deformations.cpu())


def _confine_shapes(model: Model, group_count: int) -> None:
    """Few identities span few directions of the shape code. In the others the encoder has only traces of the pose."""
    if isinstance(model.shape_encoder, Encoder) and group_count <= model.size.shape_size:
        span = torch.linalg.eigh(model.shape_covariance).eigenvectors[:, 1 - group_count :]
        last, projection = model.shape_encoder.head[-1], span @ span.T
        weight, bias = last.get_parameter("weight"), last.get_parameter("bias")
        last.load_state_dict(
            {"weight": projection @ weight, "bias": model.shape_mean + projection @ (bias - model.shape_mean)}
        )


def _filter_shapes(model: Model, last: nn.Linear, data: TrainingSet, codes: Codes) -> None:
    """Apply a Wiener filter to the shape code: where identities barely differ, it would show little but the pose."""
    rows = torch.from_numpy(some(np.arange(len(data.meshes)), FILTERED_MESHES))
    found = torch.cat([model.encode_vertices(data.meshes[chunk].to(model.device))[1] for chunk in rows.split(CHUNK)])
    misses, signal = (found - codes.shapes[data.groups[rows]]).double(), model.shape_covariance.double()
    gain = (signal @ torch.linalg.pinv(signal + LEAK_WEIGHT * misses.T @ misses / len(rows), rtol=1e-7)).float()
    weight, bias = last.weight[-len(gain) :], last.bias[-len(gain) :]
    weight.copy_(gain @ weight)
    bias.copy_(model.shape_mean + gain @ (bias - model.shape_mean))


def _named_poses(data: TrainingSet, deformations: Tensor) -> dict[str, list[float]]:
    """Each name's mean code. A code holds a trace of its group's shape, which the group's neutral pose shows."""
    # A number says where in a sequence a mesh is, and not what it shows.
    names, each = {name for name in data.names if name and not any(map(str.isdigit, name))}, np.array(data.names)
    rows = {name: torch.from_numpy(each == name) for name in sorted(names)}
    traces = torch.zeros(data.group_count, deformations.shape[1])
    if NEUTRAL in rows:
        neutrals = deformations[rows[NEUTRAL]]
        traces[data.groups[rows[NEUTRAL]]] = neutrals - neutrals.mean(0)
    return {name: (deformations[row] - traces[data.groups[row]]).mean(0).tolist() for name, row in rows.items()}
