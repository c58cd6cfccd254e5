"""DiLO's two stages: optimise codes with the generator, then teach the encoders to predict them."""

from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from dilo_backend.geometry.rotations import vector_to_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.model.losses import Objective, stage_one_loss, stage_two_loss
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.row_adam import RowAdam
from dilo_backend.training.start.reduce import TrainingSet
from dilo_backend.training.team import ALONE, Team

# Rest positions and joints are lengths of about a hundredth; skin logits are whole numbers.
GEOMETRY_RATE_FACTOR = 0.1
GEOMETRY = ("skinning", "axes", "rest", "blends")
LOGIT_RATE_FACTOR = 10


@dataclass(frozen=True)
class Codes:
    """One deformation code per mesh and one shape code per group."""

    deformations: Tensor
    shapes: Tensor

    def to(self, device: torch.device) -> "Codes":
        return Codes(self.deformations.to(device), self.shapes.to(device))


class Stage(nn.Module):
    """Calling it on a batch of mesh numbers gives the loss on this process's share of them.

    The model, the meshes and the codes are on one device, and all that a step draws is drawn there.
    """

    label: str
    trains_encoders: bool

    def __init__(
        self, model: Model, data: TrainingSet, codes: Codes, config: TrainingConfig, team: Team = ALONE
    ) -> None:
        super().__init__()
        self.model, self.data, self.codes, self.config, self.team = model, data, codes, config, team
        self.objective = Objective(config.exact_loss, config.plain_loss)

    def begin(self) -> list[Optimizer]:
        """Let what this stage trains have gradients, and nothing else, and return its optimisers."""
        raise NotImplementedError

    def after_backward(self) -> None:
        """Give gradients to what is no parameter."""

    def _mixed(self) -> torch.autocast:
        device, precision = self.model.device.type, self.config.precision
        mixed = precision == "mixed" or (precision, device) == ("auto", "cuda")
        # Weights that were cast before a CUDA graph was captured would never be cast again.
        return torch.autocast(device, torch.bfloat16, mixed, cache_enabled=False)

    def _noise(self, batch: Tensor, *shape: int) -> Tensor:
        """Drawn for the whole batch, so that it does not depend on the number of processes."""
        return self.team.share(torch.randn(len(batch), *shape, device=batch.device))

    def _points(self, count: int) -> Tensor:
        return torch.rand(self.model.size.vertices, device=self.model.device).argsort()[:count]

    def _truth(self, batch: Tensor, points: Tensor) -> Tensor:
        return self.data.meshes[self.team.share(batch)[:, None], points]

    def _seen(self, truth: Tensor, batch: Tensor) -> Tensor:
        """What the encoders get: some of the points, tilted and noisy."""
        points = truth[:, : self.model.size.encoder_points]
        tilt = vector_to_rotation(self.config.tilt * self._noise(batch, 3))
        return points @ tilt + self.config.point_noise * self._noise(batch, *points.shape[1:])

    def _generator_optimiser(self) -> Optimizer:
        def factor(name: str) -> float:
            if name.endswith("logits"):
                return LOGIT_RATE_FACTOR
            return GEOMETRY_RATE_FACTOR if name.startswith(GEOMETRY) else 1

        named = self.model.generator.requires_grad_().named_parameters()
        # Each group takes its own kernels, and a checkpoint knows the weights by their order.
        weights = [
            {"params": [values for _, values in run], "lr": self.config.generator_rate * each}
            for each, run in groupby(named, lambda pair: factor(pair[0]))
        ]
        return torch.optim.Adam(weights, fused=True)

    def _encoder_optimiser(self) -> Optimizer:
        encoders = self.model.deformation_encoder, self.model.shape_encoder
        weights = [each for encoder in encoders for each in encoder.requires_grad_().parameters()]
        return torch.optim.AdamW(weights, self.config.encoder_rate, weight_decay=self.config.weight_decay, fused=True)


class OptimiseCodes(Stage):
    """Every process holds both code tables whole. Only a batch's rows get gradients, and only those are exchanged."""

    label, trains_encoders = "Stage 1: codes and generator", False

    def begin(self) -> list[Optimizer]:
        self.model.requires_grad_(False)
        self.code_optimiser = RowAdam([self.codes.deformations, self.codes.shapes], self.config.code_rate)
        return [self._generator_optimiser(), self.code_optimiser]

    def forward(self, batch: Tensor) -> Tensor:
        self.looked_up: list[tuple[Tensor, Tensor, Tensor]] = []
        deformation = self._look_up(self.codes.deformations, batch)
        shape = self._look_up(self.codes.shapes, self.data.groups[batch])
        noisy = deformation + self.config.noise * self._noise(batch, deformation.shape[1])
        points = self._points(self.config.loss_points)
        with self._mixed():
            output = self.model.generator(noisy, shape, points)
        return stage_one_loss(output, self._truth(batch, points), deformation, self.config.penalty, self.objective)

    def after_backward(self) -> None:
        self.code_optimiser.gradients = []
        for table, rows, codes in self.looked_up:
            assert codes.grad is not None
            self.code_optimiser.gradients.append((table, rows, self.team.averaged(codes.grad)))

    def _look_up(self, table: Tensor, rows: Tensor) -> Tensor:
        codes = table[rows].requires_grad_()
        self.looked_up.append((table, rows, codes))
        return self.team.share(codes)


class TrainEncoders(Stage):
    label, trains_encoders = "Stage 2: encoders", True

    def begin(self) -> list[Optimizer]:
        self.model.requires_grad_(False)
        return [self._encoder_optimiser(), *([self._generator_optimiser()] if self.config.tune_generator else [])]

    def forward(self, batch: Tensor) -> Tensor:
        seen = self.model.size.encoder_points
        points = self._points(max(self.config.loss_points, seen) if self.config.tune_generator else seen)
        truth = self._truth(batch, points)
        inputs = self._seen(truth, batch)
        with self._mixed():
            predicted = self.model.encode(inputs)
            output = self.model.generator(*predicted, points)
        mine = self.team.share(batch)
        learned = self.codes.deformations[mine], self.codes.shapes[self.data.groups[mine]]
        return stage_two_loss(output, truth, predicted, learned, self.objective)


class Amortised(Stage):
    """The ablation without latent optimisation. A group still shares its shape: it is read from another member."""

    label, trains_encoders = "One stage: encoders and generator", True

    def begin(self) -> list[Optimizer]:
        self.model.requires_grad_(False)
        return [self._encoder_optimiser(), self._generator_optimiser()]

    def forward(self, batch: Tensor) -> Tensor:
        groups = self.data.groups
        first, end = (torch.searchsorted(groups, groups[batch], side=side) for side in ("left", "right"))
        others = first + torch.randint_like(batch, len(groups) ** 2) % (end - first)
        points = self._points(max(self.config.loss_points, self.model.size.encoder_points))
        truth = self._truth(batch, points)
        posed, shaped = self._seen(truth, batch), self._seen(self._truth(others, points), batch)
        with self._mixed():
            deformation, shape = self.model.deformation_encoder(posed).float(), self.model.shape_encoder(shaped)
            noisy = deformation + self.config.noise * self._noise(batch, deformation.shape[1])
            output = self.model.generator(noisy, shape, points)
        return stage_one_loss(output, truth, deformation, self.config.penalty, self.objective)
