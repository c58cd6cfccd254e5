"""Seconds for an epoch of each stage over the body stand-in's 6,400 training meshes, on the device that trains.

python -m scripts.paper.speed FOLDER
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from time import perf_counter

import torch

from dilo_backend.datasets.split import split_groups
from dilo_backend.model.architecture import Architecture
from dilo_backend.training.config import PRESETS, TrainingConfig
from dilo_backend.training.descent import Descent
from dilo_backend.training.graphs import WARM_UP_CALLS, captured
from dilo_backend.training.records.history import Position
from dilo_backend.training.settings import GPU_GROWTH
from dilo_backend.training.stages import Codes, OptimiseCodes, Stage, TrainEncoders
from dilo_backend.training.start.reduce import TrainingSet, reduce_groups
from dilo_backend.training.team import ALONE
from dilo_backend.training.train import untrained_model
from scripts.paper.runs import Experiment
from scripts.paper.tables import markdown

SECONDS = 5
DEFAULT, PAPER = PRESETS["body"], PRESETS["paper"]
SETTINGS = [("Default", DEFAULT), ("`paper`", PAPER)]
GPU_SETTINGS = [
    ("Default", replace(DEFAULT, batch_size=GPU_GROWTH * DEFAULT.batch_size)),
    ("`paper`", replace(PAPER, batch_size=48)),
]


def epoch_seconds(stage: type[Stage], data: TrainingSet, config: TrainingConfig, seconds: float) -> float:
    """Return an epoch's time, from the steps that fit into some seconds. Its values do not matter to a step's time."""
    model, device = untrained_model(data, config).to(ALONE.device), ALONE.device
    sizes = (len(data.meshes), model.size.deformation_size), (data.group_count, model.size.shape_size)
    descent = Descent(stage(model, data, Codes(*map(torch.randn, sizes)).to(device), config), Position(), 1)
    step, steps = captured(descent.step, device), 0
    batches = descent.shuffled()
    for batch in batches[: WARM_UP_CALLS + 1]:
        descent.load(batch, 0.5)
        step().item()
    started = perf_counter()
    while not steps or perf_counter() - started < seconds:
        descent.load(batches[steps % len(batches)], 0.5)
        losses, steps = step(), steps + 1
    losses.item()
    return (perf_counter() - started) * descent.batches / steps


def main() -> None:
    groups = Experiment(Path(sys.argv[1]), "smpl-npt").groups()

    @cache
    def reduced(size: Architecture) -> TrainingSet:
        return reduce_groups(groups, size, split_groups(groups).training).to(ALONE.device)

    def row(name: str, config: TrainingConfig) -> list[str]:
        times = (
            epoch_seconds(stage, reduced(config.size), config, SECONDS) for stage in (OptimiseCodes, TrainEncoders)
        )
        return [name, str(config.batch_size), *(f"{each:.3g}" for each in times)]

    settings = SETTINGS + (GPU_SETTINGS if ALONE.device.type != "cpu" else [])
    print(f"On {ALONE.device}, with {torch.get_num_threads()} thread(s)\n")
    print(markdown(["Preset", "Batch", "Stage 1", "Stage 2"], (row(*each) for each in settings)))


if __name__ == "__main__":
    main()
