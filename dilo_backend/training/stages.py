"""DiLO's two stages: optimise codes with the generator, then teach the encoders to predict them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from rich.console import Console
from rich.progress import Progress, TextColumn
from torch import Tensor, nn

from dilo_backend.errors import DiloError
from dilo_backend.geometry.rotations import vector_to_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.model.losses import stage_one_loss, stage_two_loss
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.reduce import TrainingSet

# Rest positions and joints are lengths of about a hundredth; skin logits are whole numbers.
GEOMETRY_RATE_FACTOR = 0.1
GEOMETRY = ("skinning", "axes", "rest", "blends")
LOGIT_RATE_FACTOR = 10
# Real surfaces have clothes and hair that the template lacks.
POINT_NOISE = 0.004


@dataclass(frozen=True)
class Codes:
    """One deformation code per mesh and one shape code per group."""

    deformations: Tensor
    shapes: Tensor


def optimise_codes(model: Model, data: TrainingSet, start: Codes, config: TrainingConfig) -> Codes:
    """Stage 1."""
    deformations = nn.Embedding.from_pretrained(start.deformations.to(model.device, copy=True), False, sparse=True)
    shapes = nn.Embedding.from_pretrained(start.shapes.to(model.device, copy=True), False, sparse=True)

    def loss(batch: Tensor) -> Tensor:
        deformation = deformations(batch.to(model.device))
        noisy = deformation + config.noise * torch.randn_like(deformation)
        points = torch.randperm(model.size.vertices)[: config.loss_points]
        output = model.generator(noisy, shapes(data.groups[batch].to(model.device)), points.to(model.device))
        truth = data.meshes[batch[:, None], points].to(model.device)
        return stage_one_loss(output, truth, deformation, config.penalty)

    def rate(name: str) -> float:
        if name.endswith("logits"):
            return config.generator_rate * LOGIT_RATE_FACTOR
        return config.generator_rate * (GEOMETRY_RATE_FACTOR if name.startswith(GEOMETRY) else 1)

    weights = [{"params": [values], "lr": rate(name)} for name, values in model.generator.named_parameters()]
    optimisers = [
        torch.optim.Adam(weights, fused=True),
        torch.optim.SparseAdam([deformations.weight, shapes.weight], config.code_rate, eps=1e-12),
    ]
    _descend("Stage 1: codes and generator", loss, optimisers, len(data.meshes), config.epochs, config.batch_size)
    return Codes(deformations.weight.detach(), shapes.weight.detach())


def train_encoders(model: Model, data: TrainingSet, codes: Codes, config: TrainingConfig) -> None:
    """Stage 2. The generator stays as it is, so that the learned codes keep their meaning."""
    model.generator.requires_grad_(False)

    def loss(batch: Tensor) -> Tensor:
        points = torch.randperm(model.size.vertices)[: model.size.encoder_points]
        truth = data.meshes[batch[:, None], points].to(model.device)
        tilt = vector_to_rotation(config.tilt * torch.randn_like(truth[:, 0]))
        predicted = model.encode(truth @ tilt + POINT_NOISE * torch.randn_like(truth))
        learned = codes.deformations[batch], codes.shapes[data.groups[batch]]
        return stage_two_loss(model.generator(*predicted, points.to(model.device)), truth, predicted, learned)

    weights = [*model.deformation_encoder.parameters(), *model.shape_encoder.parameters()]
    optimiser = torch.optim.AdamW(weights, config.encoder_rate, fused=True)
    _descend("Stage 2: encoders", loss, [optimiser], len(data.meshes), config.encoder_epochs, config.batch_size)


def _descend(
    label: str,
    loss: Callable[[Tensor], Tensor],
    optimisers: Sequence[torch.optim.Optimizer],
    mesh_count: int,
    epochs: int,
    batch_size: int,
) -> None:
    """Shuffled epochs under a short warm-up and cosine annealing, with a progress bar."""
    batches = math.ceil(mesh_count / batch_size)
    steps = epochs * batches

    def schedule(step: int) -> float:
        return min(1, 30 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2

    schedulers = [torch.optim.lr_scheduler.LambdaLR(optimiser, schedule) for optimiser in optimisers]
    columns = *Progress.get_default_columns(), TextColumn("{task.fields[status]}")
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task(label, total=steps, status="")
        for epoch in range(1, epochs + 1):
            total = torch.zeros(())
            for batch in torch.randperm(mesh_count).tensor_split(batches):
                value = loss(batch)
                value.backward()
                for optimiser, scheduler in zip(optimisers, schedulers, strict=True):
                    optimiser.step()
                    optimiser.zero_grad()
                    scheduler.step()
                total = total + value.detach()
                progress.advance(bar)
            if not total.isfinite():
                raise DiloError(f"{label} diverged in epoch {epoch}; look for broken meshes in the data")
            progress.update(bar, status=f"epoch {epoch}, loss {float(total) / batches:.4f}")
