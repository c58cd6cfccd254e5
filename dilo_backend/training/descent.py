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
from dilo_backend.training.graphs import captured
from dilo_backend.training.records.checkpoint import Checkpoint
from dilo_backend.training.records.history import Epoch, Position
from dilo_backend.training.stages import Stage

# Validating more often than this would take longer than a small set's epochs.
VALIDATIONS = 25


def scheduled(rates: Tensor, progress: Tensor, config: TrainingConfig) -> Tensor:
    """Return the rates part of the way through a stage: a warm-up, and cosine annealing."""
    annealed = rates.clamp_max(config.final_rate).lerp(rates, (1 + (math.pi * progress).cos()) / 2)
    return annealed * (progress / config.warm_up).clamp_max(1) if config.warm_up else annealed


class Descent:
    """Runs a stage for some epochs or, if `seconds` is set, for that long, optionally from a checkpoint's optimisers.

    Random numbers follow from the seed and the step alone, so a run goes on from any step as if it had never stopped.
    A step reads nothing back from the device. Its losses are fetched after each epoch and before each checkpoint.
    """

    def __init__(
        self, stage: Stage, position: Position, epochs: int, seconds: float = 0, resumed: Checkpoint | None = None
    ) -> None:
        self.stage, self.position, self.seconds = stage, position, seconds
        self.config, self.team, self.mesh_count = stage.config, stage.team, len(stage.data.meshes)
        self.device = device = stage.model.device
        self.batches = math.ceil(self.mesh_count / self.config.batch_size)
        self.steps, size = epochs * self.batches, math.ceil(self.mesh_count / self.batches)
        if size < 2 * self.team.size:
            raise InputError(
                f"Batches of {size} meshes are too small for {self.team.size} "
                "processes, which need two each; raise batch_size, or start fewer"
            )
        self.optimisers = stage.begin()
        if resumed:
            resumed.restore_optimisers(self.optimisers)
        self.groups = [group for optimiser in self.optimisers for group in optimiser.param_groups]
        self.rates = torch.tensor([group["lr"] for group in self.groups], device=device)
        # What a step reads and writes stays in one place, where a CUDA graph can find it.
        self.batch, self.progress = torch.zeros(size, dtype=torch.long, device=device), torch.zeros((), device=device)
        self.loss_sum = torch.tensor(position.loss_sum, device=device)
        self.loss_of = self.team.wrapped(stage.train())

    def run(
        self,
        validate: Callable[[], dict[str, float]] = dict,
        keep: Callable[[Sequence[Optimizer]], None] = lambda _: None,
    ) -> None:
        position = self.position
        step = captured(self.step, self.device) if self.team.size == 1 else self.step
        columns = *Progress.get_default_columns(), TextColumn("{task.fields[status]}")
        with Progress(*columns, console=Console(stderr=True, quiet=not self.team.leads)) as bars:
            progress, batches, kept = self._progress(), self.shuffled(), monotonic()
            bar = bars.add_task(self.stage.label, total=1, status="")
            validated = progress
            while progress < 1:
                started = monotonic()
                self.load(batches[position.step % self.batches], progress)
                step()
                position.step += 1
                if position.step % self.batches == 0:
                    self._fetch_losses()  # It waits for the device, and that time is the epoch's too.
                position.seconds += monotonic() - started
                progress = self._progress()
                if position.step % self.batches == 0 or progress >= 1:
                    due = progress >= 1 or progress - validated >= 1 / VALIDATIONS
                    validated = progress if due else validated
                    epoch = self._close_epoch(validate if due and self.stage.trains_encoders else dict)
                    bars.update(bar, status=f"epoch {epoch.epochs:.0f}, loss {epoch.loss:.3g}")
                    batches = self.shuffled()
                bars.update(bar, completed=progress)
                if monotonic() - kept >= self.config.checkpoint_seconds:
                    self._fetch_losses()
                    keep(self.optimisers)
                    kept = monotonic()

    def load(self, batch: Tensor, progress: float) -> None:
        """Give the next step its seed, its meshes' numbers (B,), and its place in the schedule."""
        _seed_device(self.device, self._seed(2, self.position.step))
        self.batch.copy_(batch)
        # Half a step on, so that neither the first rate nor the last is zero.
        self.progress.fill_(progress + (0 if self.seconds else 0.5 / self.steps))

    def step(self) -> Tensor:
        """Take a step, and return the sum of the epoch's losses so far."""
        capturing = self.batch.is_cuda and torch.cuda.is_current_stream_capturing()
        for group, rate in zip(self.groups, scheduled(self.rates, self.progress, self.config), strict=True):
            group.update(lr=rate, capturable=capturing)
        # Shares of a batch may differ by a mesh, and gradients are averaged over the processes.
        loss = self.loss_of(self.batch) * (len(self.team.share(self.batch)) * self.team.size / len(self.batch))
        loss.backward()
        self.stage.after_backward()
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return self.loss_sum.add_(self.team.averaged(loss.detach()))

    def _progress(self) -> float:
        if self.seconds:
            return float(self.team.leaders(torch.tensor(self.position.seconds / self.seconds)))
        return self.position.step / self.steps

    def _seed(self, *place: int) -> int:
        return int(np.random.SeedSequence([self.config.seed, self.position.stage, *place]).generate_state(1)[0])

    def shuffled(self) -> Tensor:
        """Return the epoch's batches, all of one size: the last is filled up with the first meshes."""
        shuffler = torch.Generator().manual_seed(self._seed(1, self.position.step // self.batches))
        order = torch.randperm(self.mesh_count, generator=shuffler).repeat(2)
        return order[: self.batches * len(self.batch)].view(self.batches, -1).to(self.device)

    def _fetch_losses(self) -> None:
        self.position.loss_sum = float(self.loss_sum)
        if not math.isfinite(self.position.loss_sum):
            epoch = math.ceil(self.position.step / self.batches)
            raise DiloError(f"{self.stage.label} diverged in epoch {epoch}; lower the rates, or look for broken meshes")

    def _close_epoch(self, validate: Callable[[], dict[str, float]]) -> Epoch:
        self._fetch_losses()
        position = self.position
        loss = position.loss_sum / ((position.step - 1) % self.batches + 1)
        epoch = Epoch(self.stage.label, position.step / self.batches, position.seconds, loss, validate())
        position.history.append(epoch)
        position.loss_sum = 0.0
        self.loss_sum.zero_()
        return epoch


def _seed_device(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` visits every kind of device, which takes as long as a step on a GPU."""
    (torch.default_generator if device.type == "cpu" else torch.get_device_module(device)).manual_seed(seed)
