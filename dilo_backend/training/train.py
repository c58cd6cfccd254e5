"""From grouped meshes to a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from time import monotonic

import torch
from rich.console import Console
from torch.optim import Optimizer

from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.split import split_groups
from dilo_backend.model.dilo import Model, Record, best_device
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.descent import Descent
from dilo_backend.training.finish import finish
from dilo_backend.training.records.checkpoint import Checkpoint
from dilo_backend.training.records.history import Position
from dilo_backend.training.records.run import Run
from dilo_backend.training.stages import Amortised, Codes, OptimiseCodes, Stage, TrainEncoders
from dilo_backend.training.start.detail import learn_detail
from dilo_backend.training.start.reduce import TrainingSet, reduce_groups
from dilo_backend.training.start.warm_start import cold_start, warm_start
from dilo_backend.training.team import ALONE, Team
from dilo_backend.training.validation import Validation


def train(
    groups: Groups,
    config: TrainingConfig,
    run: Run | None = None,
    resumed: Checkpoint | None = None,
    team: Team = ALONE,
) -> Model:
    """Train from the start or from a checkpoint. The team's leader keeps checkpoints and curves in `run`."""
    say = Console(stderr=True, quiet=not team.leads, markup=False, highlight=False, soft_wrap=True).print
    split = split_groups(groups, config.validation, config.hold_out)
    data = reduce_groups(groups, config.size, split.training, groups.up if config.up == "auto" else config.up)
    model = untrained_model(data, config)
    held_out = groups.identities_of(split.held_out)
    model.record = Record(asdict(config), groups.digest, groups.identities_of(split.training), held_out)
    model.detail = learn_detail(groups, split.training, data.template)
    say(f"Training on {len(data.meshes)} meshes of {data.group_count} identities; up is {data.up}")
    say(f"Held out for validation: {', '.join(held_out) or 'none'}")

    started = monotonic()
    first_guess = warm_start if config.warm_start else cold_start
    start = resumed.restore_model(model) if resumed else Codes(*first_guess(model, data))
    # The first guess counts as training, but must leave stage 1 some of its minutes.
    spent = min(monotonic() - started, 60 * config.minutes / 4 or math.inf)
    position = resumed.position if resumed else Position(seconds=spent)
    model.to(team.device)
    codes = Codes(*(team.leaders(table.to(team.device)) for table in (start.deformations, start.shapes)))
    validate = Validation(model, groups, split) if team.leads else dict
    _run_stages(_plan(model, data.to(team.device), codes, config, team), position, validate, run, resumed)

    finish(model.to(best_device()), data, codes.to(best_device()), config)
    position.history[-1] = last = replace(position.history[-1], errors=validate())
    if run and team.leads:
        run.report(position.history)
    errors = (f"{error:.2%} on {name} identities" for name, error in last.errors.items())
    say(f"Vertex error, as a share of a mesh's size: {', '.join(errors)}")
    return model


def untrained_model(data: TrainingSet, config: TrainingConfig) -> Model:
    """The configured architecture, cut down to what the data can fill. The keypoint encoder is added at the end."""
    torch.manual_seed(config.seed)
    size, vertices = config.size, len(data.template.vertices)
    parts, examples = min(size.parts, data.template.coarse_nodes.stop), min(size.examples, len(data.meshes))
    return Model(replace(size, vertices=vertices, parts=parts, keypoints=0, examples=examples), data.template)


def _plan(model: Model, data: TrainingSet, codes: Codes, config: TrainingConfig, team: Team) -> list[tuple[Stage, int]]:
    """The stages, each with its epochs."""
    shared = model, data, codes, config, team
    if config.latent_optimisation:
        return [(OptimiseCodes(*shared), config.epochs), (TrainEncoders(*shared), config.encoder_epochs)]
    return [(Amortised(*shared), config.epochs + config.encoder_epochs)]


def _run_stages(
    plan: list[tuple[Stage, int]],
    position: Position,
    validate: Callable[[], dict[str, float]],
    run: Run | None,
    resumed: Checkpoint | None,
) -> None:
    first = plan[0][0]
    config, keeper = first.config, run if first.team.leads else None

    def keep(optimisers: Sequence[Optimizer]) -> None:
        if keeper:
            keeper.save(Checkpoint.of(config, position, first.model, first.codes, optimisers))
            keeper.report(position.history)

    for stage, epochs in plan[position.stage :]:
        seconds = 60 * config.minutes / len(plan)
        Descent(stage, position, epochs, seconds, resumed if position.step else None).run(validate, keep)
        position.next_stage()
