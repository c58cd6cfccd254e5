"""Train a binding network on samples that are made as it goes."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic

import torch
from rich.console import Console
from rich.progress import Progress, TextColumn
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, log_softmax, pad

from blender_addon.shared.formats.versions import versioned
from blender_addon.shared.output import replacing
from dilo_backend.datasets.rigged.chance import pick
from dilo_backend.datasets.rigged.samples import Batch, Sampler
from dilo_backend.datasets.rigged.store import RiggedSet
from dilo_backend.errors import DiloError, InputError, reading
from dilo_backend.model.dilo import best_device
from dilo_backend.model.rigged.binding_network import CLOSE_UP, ROUGH, WHOLE, BindingNetwork, View
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.model.storage import load_model
from dilo_backend.training.config import BindingConfig
from dilo_backend.training.graphs import captured
from dilo_backend.training.rigged.muon import Muon

FORMAT_VERSION = 1
# The points of each cloud whose skin weights are judged.
QUERIES = 384
# What a joint's miss, a rotation's and the other outputs count for, beside the cross-entropy of the skin weights.
JOINT_WEIGHT, VOTE_WEIGHT, ROTATION_WEIGHT, ERROR_WEIGHT, FLAG_WEIGHT = 12.0, 3.0, 3.5, 0.05, 0.3
# This share of a rotation's weight goes by the skin that it swings: a toon's head counts for more than a toe.
LEVERAGE_SHARE = 0.5
# A view from any side only has to say which way to turn.
ASKEW_WEIGHT = 0.3
# Each view's share of a batch, and of the loss.
VIEW_SHARES = {WHOLE: (0.55, 1.0), ROUGH: (0.3, 0.35), CLOSE_UP: (0.15, 0.25)}
CPU_BATCH, CUDA_BATCH = 20, 512
WARM_UP = 0.02
# Steps between two looks at the clock and the loss, for which the device must be waited for.
STEPS_AT_ONCE = 20
CHECKPOINT_SECONDS = 120


@dataclass(frozen=True)
class Task:
    """What is trained, and the digest of its data."""

    name: str
    data: str
    config: BindingConfig
    seed: int


@dataclass
class Clock:
    """How far a run has come."""

    steps: int = 0
    seconds: float = 0.0

    def progress(self, config: BindingConfig) -> float:
        return max(self.steps / (config.steps or math.inf), self.seconds / max(60 * config.minutes, 1e-3))


def binding_losses(network: BindingNetwork, batch: Batch, view: View, mixed: bool) -> Tensor:
    """Return the weighted losses (6,) of the skin weights, joints, votes, rotations, expected errors and flags."""
    with torch.autocast(batch.points.device.type, torch.bfloat16, mixed):
        estimate = network(batch.points, batch.normals, view)
        logits = network.skin_logits(estimate, batch.points[:, -QUERIES:], batch.normals[:, -QUERIES:])
    is_real, is_front, _ = batch.flags.unbind(1)
    counts = is_real * is_front.clamp_min(ASKEW_WEIGHT)
    entropy = (
        -(log_softmax(logits, 2).gather(2, batch.bones[:, -QUERIES:]) * batch.weights[:, -QUERIES:]).sum(2).mean(1)
    )
    importance = counts[:, None] * batch.importance / batch.importance.sum(1, keepdim=True).clamp_min(1)
    joints, votes = (_distance(each - batch.joints) for each in (estimate.joints, estimate.votes))
    rotations = _distance((estimate.rotations - batch.rotations).flatten(2)) / 2**0.5
    # The negative log-likelihood of an exponential distribution, whose mean is the expected error.
    errors = (torch.stack([joints, rotations], 2).detach() / estimate.errors.clamp_min(-8).exp() + estimate.errors).sum(
        2
    )
    judged = torch.stack([torch.ones_like(is_real), is_real, is_real], 1)
    rotations = rotations * (1 - LEVERAGE_SHARE + LEVERAGE_SHARE * _leverage(batch))
    terms = JOINT_WEIGHT * joints, VOTE_WEIGHT * votes, ROTATION_WEIGHT * rotations, ERROR_WEIGHT * errors
    return torch.stack(
        [
            (counts * entropy).mean(),
            *((importance * term).sum(1).mean() for term in terms),
            FLAG_WEIGHT * 3 * binary_cross_entropy_with_logits(estimate.flags, batch.flags, judged),
        ]
    )


def _leverage(batch: Batch) -> Tensor:
    """How much skin each bone (B, K) swings, and how far, relative to the mean of those that are judged."""
    joints = pad(batch.joints, (0, 0, 0, 1))
    swings = batch.weights * (batch.points[:, :, None] - pick(joints, batch.bones)).norm(dim=3)
    totals = joints.new_zeros(joints.shape[:2]).scatter_add(1, batch.bones.flatten(1), swings.flatten(1))[:, :-1]
    return totals * batch.importance.sum(1, True) / (totals * batch.importance).sum(1, True).clamp_min(1e-6)


def _distance(offsets: Tensor) -> Tensor:
    return (offsets.square().sum(-1) + 1e-8).sqrt()


def train_binding(
    rigged: RiggedSet, config: BindingConfig, seed: int, checkpoint: Path | None = None
) -> BindingNetwork:
    """Return a trained network. A `checkpoint` file is gone on from if it exists, and is kept up to date."""
    torch.manual_seed(seed)
    device, network = best_device(), _first_network(rigged.skeleton, config)
    network.to(device)
    return optimised(
        network,
        lambda: gradient_step(network, Sampler(rigged).to(device), config),
        Task("binding network", rigged.digest, config, seed),
        checkpoint,
    )


def optimised[Network: nn.Module](
    network: Network, make_step: Callable[[], Callable[[], Tensor]], task: Task, checkpoint: Path | None
) -> Network:
    """Return the network, trained. `make_step` returns what sets its gradients on a new batch and gives the losses."""
    config, seed = task.config, task.seed
    optimisers = _optimisers(network, config.rate)
    identity = {"data": task.data, "config": asdict(config), "seed": seed}
    clock = _restore(checkpoint, identity, network, optimisers) if checkpoint and checkpoint.exists() else Clock()
    if clock.progress(config) >= 1:
        return network.eval().requires_grad_(False)
    torch.manual_seed(seed + clock.steps)
    gradients, saved = make_step(), monotonic()
    columns = *Progress.get_default_columns(), TextColumn("{task.fields[status]}")
    with Progress(*columns, console=Console(stderr=True)) as bars:
        bar = bars.add_task(task.name.capitalize(), total=1, status="")
        while (progress := clock.progress(config)) < 1:
            started, losses = monotonic(), []
            for group in (group for optimiser in optimisers for group in optimiser.param_groups):
                group["lr"] = config.rate * min((progress + 1e-3) / WARM_UP, (1 - progress) / (1 - WARM_UP))
            for _ in range(STEPS_AT_ONCE):
                losses.append(gradients().sum())
                for optimiser in optimisers:
                    optimiser.step()
            if not math.isfinite(loss := float(torch.stack(losses).nanmean())):
                raise DiloError(f"The {task.name} diverged after {clock.steps} steps; lower its rate")
            clock = Clock(clock.steps + STEPS_AT_ONCE, clock.seconds + monotonic() - started)
            bars.update(bar, completed=clock.progress(config), status=f"step {clock.steps}, loss {loss:.3g}")
            if checkpoint and (clock.progress(config) >= 1 or monotonic() - saved > CHECKPOINT_SECONDS):
                _save(checkpoint, identity | {"clock": asdict(clock)}, network, optimisers)
                saved = monotonic()
    return network.eval().requires_grad_(False)


def _first_network(skeleton: Skeleton, config: BindingConfig) -> BindingNetwork:
    """What a network has learned of surfaces and limbs holds for other skeletons too; only its bones are new."""
    network = BindingNetwork(skeleton, config.size)
    if config.start:
        if not (start := load_model(config.start).rigging):
            raise InputError(f"{config.start} has no binding network to start from")
        own, known = network.state_dict(), start.network.state_dict()
        network.load_state_dict(
            {key: known[key] for key in own.keys() & known if known[key].shape == own[key].shape}, strict=False
        )
    return network


def gradient_step(network: BindingNetwork, sampler: Sampler, config: BindingConfig) -> Callable[[], Tensor]:
    """Return what makes a batch of each view, sets the network's gradients and gives the losses (views, 6)."""
    on_cuda = sampler.anchor.is_cuda
    size = config.clouds or (CUDA_BATCH if on_cuda else CPU_BATCH)
    views = {view: shares for view, shares in VIEW_SHARES.items() if view is not CLOSE_UP or sampler.close_up >= 0}

    def step() -> Tensor:
        network.zero_grad()
        losses = []
        for view, (share, weight) in views.items():
            terms = binding_losses(
                network, sampler(view, math.ceil(share * size), view.points(config.size)), view, on_cuda or config.mixed
            )
            (weight * terms.sum()).backward()
            losses.append(terms.detach())
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        # Among millions of random characters, one may have no surface. Its step is skipped.
        for gradient in (each.grad for each in network.parameters() if each.grad is not None):
            gradient.nan_to_num_(0)
        return torch.stack(losses)

    return captured(step, sampler.anchor.device)


def _optimisers(network: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the transformer's matrices, which learn about twice as fast by it, and AdamW for the rest."""
    matrices = {name: each for name, each in network.named_parameters() if name.startswith("blocks") and each.ndim == 2}
    others = [each for name, each in network.named_parameters() if name not in matrices]
    return [
        Muon(matrices.values(), rate),
        torch.optim.AdamW(others, rate, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
    ]


def _save(path: Path, header: dict, network: nn.Module, optimisers: list[torch.optim.Optimizer]) -> None:
    tensors = {f"model.{key}": tensor for key, tensor in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for weight, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser{number}.{weight}.{key}": value for key, value in state.items()}
    metadata = {"dilo": json.dumps(header | {"format_version": FORMAT_VERSION})}
    with replacing(path) as draft:
        draft.write_bytes(save({key: tensor.cpu().contiguous() for key, tensor in tensors.items()}, metadata))


def _restore(path: Path, identity: dict, network: nn.Module, optimisers: list[torch.optim.Optimizer]) -> Clock:
    with reading(path, "a checkpoint (remove it to train afresh)"), safe_open(path, "pt") as file:
        header = versioned(json.loads((file.metadata() or {})["dilo"]), FORMAT_VERSION)
        if any(header[key] != value for key, value in identity.items()):
            raise InputError(f"{path} is of a run with other characters or settings; remove it to train afresh")
        tensors = {key: file.get_tensor(key) for key in list(file.keys())}
    network.load_state_dict(
        {key.removeprefix("model."): each for key, each in tensors.items() if key.startswith("model.")}
    )
    for number, optimiser in enumerate(optimisers):
        state: dict[int, dict[str, Tensor]] = {}
        for _, weight, key in (name.split(".") for name in tensors if name.startswith(f"optimiser{number}.")):
            state.setdefault(int(weight), {})[key] = tensors[f"optimiser{number}.{weight}.{key}"]
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return Clock(**header["clock"])
