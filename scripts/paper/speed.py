"""Seconds for a stage 1 epoch over the body stand-in's 6,400 training meshes, by loss and template.

python -m scripts.paper.speed FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.split import split_groups
from dilo_backend.training.config import ALL_VERTICES, PRESETS, TrainingConfig
from dilo_backend.training.descent import Descent
from dilo_backend.training.records.history import Position
from dilo_backend.training.reduce import reduce_groups
from dilo_backend.training.stages import Codes, OptimiseCodes
from dilo_backend.training.train import untrained_model
from dilo_backend.training.warm_start import cold_start, warm_start
from scripts.paper.runs import Experiment
from scripts.paper.tables import markdown

SECONDS = 10
DEFAULT = PRESETS["body"]
WHOLE = replace(DEFAULT, size=replace(DEFAULT.size, vertices=ALL_VERTICES), loss_points=ALL_VERTICES)
SETTINGS = {
    "Default": DEFAULT,
    "Default networks, every vertex, sampled loss": WHOLE,
    "Default networks, every vertex, exact loss": replace(WHOLE, exact_loss=True),
    "`paper` preset: every vertex, exact loss": PRESETS["paper"],
}


def epoch_seconds(groups: Groups, config: TrainingConfig, seconds: float) -> tuple[float, int]:
    """An epoch's time, from the batches that fit into some seconds, and how many those were."""
    data = reduce_groups(groups, config.size, split_groups(groups).training)
    model = untrained_model(data, config)
    codes = Codes(*(warm_start if config.warm_start else cold_start)(model, data))
    position = Position()
    descent = Descent(OptimiseCodes(model, data, codes, config), position, 1, seconds)
    descent.run()
    return position.seconds * descent.batches / position.step, position.step


def main() -> None:
    groups = Experiment(Path(sys.argv[1]), "smpl-npt", 0).groups()
    timed = {name: epoch_seconds(groups, config, SECONDS) for name, config in SETTINGS.items()}
    fastest = timed["Default"][0]
    rows = ([name, f"{epoch:.1f}", f"{epoch / fastest:.0f}", str(batches)] for name, (epoch, batches) in timed.items())
    print(f"On {torch.get_num_threads()} thread(s)\n")
    print(markdown(["Setting", "Seconds an epoch", "Times the default", "Batches timed"], rows))


if __name__ == "__main__":
    main()
