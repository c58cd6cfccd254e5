"""The training loop that every stage shares."""

import math
from collections.abc import Callable, Sequence
from time import monotonic

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress, TextColumn
from torch import Tensor
from torch.optim import Optimizer

from dilo_backend.errors import DiloError, InputError
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.records.history import Epoch, Position
from dilo_backend.training.stages import Stage

# Validating more often than this would take longer than a small set's epochs.
VALIDATIONS = 25


def scheduled(rate: float, progress: float, config: TrainingConfig) -> float:
    """A rate part of the way through a stage: a warm-up, and cosine annealing."""
    final = min(config.final_rate, rate)
    annealed = final + (rate - final) * (1 + math.cos(math.pi * progress)) / 2
    return annealed * min(progress / config.warm_up, 1) if config.warm_up else annealed


class Descent:
    """Runs a stage for some epochs or, if `seconds` is set, for that long.

    Random numbers follow from the seed and the step alone, so a run goes on from any step as if it had never stopped.
    """

    def __init__(self, stage: Stage, position: Position, epochs: int, seconds: float = 0) -> None:
        self.stage, self.position, self.seconds = stage, position, seconds
        self.config, self.team, self.mesh_count = stage.config, stage.team, len(stage.data.meshes)
        self.batches = math.ceil(self.mesh_count / self.config.batch_size)
        if self.mesh_count // self.batches < 2 * self.team.size:
            raise InputError(
                f"Batches of {self.mesh_count // self.batches} meshes are too small for {self.team.size} "
                "processes, which need two each; raise batch_size, or start fewer"
            )
        self.steps = epochs * self.batches
        self.optimisers = stage.begin()
        self.rates = [group["lr"] for group in self._groups()]

    def run(
        self,
        validate: Callable[[], dict[str, float]] = dict,
        after_step: Callable[[Sequence[Optimizer]], None] = lambda _: None,
    ) -> None:
        position, loss_of = self.position, self.team.wrapped(self.stage.train())
        columns = *Progress.get_default_columns(), TextColumn("{task.fields[status]}")
        with Progress(*columns, console=Console(stderr=True, quiet=not self.team.leads)) as bars:
            progress, batches = self._progress(), self._batches()
            bar = bars.add_task(self.stage.label, total=1, status="")
            validated = progress
            while progress < 1:
                started = monotonic()
                self._step(loss_of, batches[position.step % self.batches], progress)
                position.seconds += monotonic() - started
                progress = self._progress()
                if position.step % self.batches == 0 or progress >= 1:
                    due = progress >= 1 or progress - validated >= 1 / VALIDATIONS
                    validated = progress if due else validated
                    epoch = self._close_epoch(validate() if due and self.stage.trains_encoders else {})
                    bars.update(bar, status=f"epoch {epoch.epochs:.0f}, loss {epoch.loss:.3g}")
                    batches = self._batches()
                bars.update(bar, completed=progress)
                after_step(self.optimisers)

    def _groups(self) -> list[dict]:
        """Looked up each time, as restoring an optimiser replaces them."""
        return [group for optimiser in self.optimisers for group in optimiser.param_groups]

    def _progress(self) -> float:
        if self.seconds:
            return float(self.team.leaders(torch.tensor(self.position.seconds / self.seconds)))
        return self.position.step / self.steps

    def _seed(self, *place: int) -> int:
        return int(np.random.SeedSequence([self.config.seed, self.position.stage, *place]).generate_state(1)[0])

    def _batches(self) -> tuple[Tensor, ...]:
        shuffler = torch.Generator().manual_seed(self._seed(1, self.position.step // self.batches))
        return torch.randperm(self.mesh_count, generator=shuffler).tensor_split(self.batches)

    def _step(self, loss_of: Callable[[Tensor], Tensor], batch: Tensor, progress: float) -> None:
        torch.default_generator.manual_seed(self._seed(2, self.position.step))
        for group, rate in zip(self._groups(), self.rates, strict=True):
            # Half a step on, so that neither the first rate nor the last is zero.
            group["lr"] = scheduled(rate, progress + (0 if self.seconds else 0.5 / self.steps), self.config)
        # Shares of a batch may differ by a mesh, and gradients are averaged over the processes.
        loss = loss_of(batch) * len(self.team.share(batch)) * self.team.size / len(batch)
        loss.backward()
        self.stage.after_backward()
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        self.position.step += 1
        self.position.loss_sum += float(self.team.averaged(loss.detach()))
        if not math.isfinite(self.position.loss_sum):
            epoch = math.ceil(self.position.step / self.batches)
            raise DiloError(f"{self.stage.label} diverged in epoch {epoch}; lower the rates, or look for broken meshes")

    def _close_epoch(self, errors: dict[str, float]) -> Epoch:
        position = self.position
        loss = position.loss_sum / ((position.step - 1) % self.batches + 1)
        position.history.append(Epoch(self.stage.label, position.step / self.batches, position.seconds, loss, errors))
        position.loss_sum = 0.0
        return position.history[-1]
