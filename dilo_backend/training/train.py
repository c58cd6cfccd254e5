"""From grouped meshes to a model."""

from dataclasses import replace

import torch
from torch import Tensor

from dilo_backend.data.groups import Groups
from dilo_backend.data.mesh import NEUTRAL
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model, best_device
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.reduce import TrainingSet, reduce_groups
from dilo_backend.training.stages import Codes, optimise_codes, train_encoders
from dilo_backend.training.warm_start import warm_start

# Fewer local frames cannot be split into parts and joints.
MIN_NODES = 8


def train(groups: Groups, config: TrainingConfig) -> Model:
    torch.manual_seed(config.seed)
    data = reduce_groups(groups, config.size)
    nodes = data.template.coarse_nodes.stop
    if nodes < MIN_NODES:
        raise InputError(f"The meshes in {groups.folder} are too coarse to train on; subdivide them")
    size = replace(
        config.size,
        vertices=len(data.template.vertices),
        parts=min(config.size.parts, nodes),
        examples=min(config.size.examples, len(data.meshes)),
    )
    model = Model(size, data.template)
    start = Codes(*warm_start(model, data))
    model.to(best_device())
    codes = optimise_codes(model, data, start, config)
    train_encoders(model, data, codes, config)
    model.example_deformations = codes.deformations[torch.randperm(len(data.meshes))[: size.examples]]
    model.shape_mean = codes.shapes.mean(0)
    model.shape_covariance = codes.shapes.T.cov()
    model.named_poses = _named_poses(data, codes.deformations.cpu())
    return model.eval().requires_grad_(False)


def _named_poses(data: TrainingSet, deformations: Tensor) -> dict[str, list[float]]:
    """Each name's mean code. A code holds a trace of its group's shape, which the group's neutral pose shows."""
    rows = {name: torch.tensor([each == name for each in data.names]) for name in sorted(set(data.names) - {""})}
    traces = torch.zeros(data.group_count, deformations.shape[1])
    if NEUTRAL in rows:
        neutrals = deformations[rows[NEUTRAL]]
        traces[data.groups[rows[NEUTRAL]]] = neutrals - neutrals.mean(0)
    return {name: (deformations[row] - traces[data.groups[row]]).mean(0).tolist() for name, row in rows.items()}
