"""What follows the stages: the model keeps a summary of its training codes, and gets its landmark layers."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dilo_backend.data.mesh import NEUTRAL
from dilo_backend.model.dilo import Kind, Model
from dilo_backend.model.encoder import Encoder
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.landmarks import fitted_landmarks
from dilo_backend.training.reduce import CHUNK, TrainingSet
from dilo_backend.training.stages import Codes


def finish(model: Model, data: TrainingSet, codes: Codes, config: TrainingConfig) -> None:
    model.eval().requires_grad_(False)
    codes = codes if config.latent_optimisation else _encoded(model, data)
    _remember_codes(model, data, codes, config.seed)
    _confine_shapes(model, data.group_count)
    if count := min(config.size.landmarks, model.template.coarse_nodes.stop):
        model.landmarks = fitted_landmarks(model, count, data, codes, config)
        model.size = replace(model.size, landmarks=count)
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
