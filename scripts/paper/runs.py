"""Make, train and evaluate what the tables need. Whatever a folder already holds is not done again."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from blender_addon.shared.formats.versions import write_json
from dilo_backend.analysis.evaluation.evaluate import Benchmark
from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.published import PUBLISHED
from dilo_backend.datasets.split import split_groups
from dilo_backend.datasets.stand_ins.generate import generate_stand_in
from dilo_backend.model.storage import load_model
from dilo_backend.registration.coder import Coder
from dilo_backend.training.job import train_to_file
from dilo_backend.training.records.run import Run

# The default trains to its schedule. The paper's would take a CPU days, so its models are cut short at these.
MINUTES = {"smpl-npt": 5.0, "smal": 4.0, "coma": 1.0}
# Most settings were chosen on the sets of seed 0, so the tables are made on others.
DATA_SEED = 1
DEFAULT, BASELINES = "default", "baselines"
# Refining codes through the paper's generator is slow, so it is done for the transfers of one such model only.
REFINED_METHODS = (DEFAULT, "paper")
# bfloat16 makes these wide layers several times faster on a CPU that has it.
PAPER = {"preset": "paper-cpu", "precision": "mixed"}
METHODS: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    "paper": PAPER,
    "paper-no-latent-optimisation": PAPER | {"latent_optimisation": False},
    "paper-no-adain": PAPER | {"size": {"adain": False}},
}


@dataclass(frozen=True)
class Experiment:
    """One stand-in, and the minutes that every method trains on it, if not as usual."""

    folder: Path
    name: str
    minutes: float = 0
    poses: int | None = None

    @property
    def label(self) -> str:
        return f"{self.name}-{self.poses}" if self.poses else self.name

    @property
    def data(self) -> Path:
        return self.folder / self.label

    def model(self, method: str) -> Path:
        return self.folder / f"{self.label}-{method}.safetensors"

    def results(self, method: str) -> dict[str, Any]:
        path = self.folder / f"{self.label}-{method}.json"
        if not path.exists() or json.loads(path.read_text())["minutes"] != self.minutes:
            write_json(path, {"minutes": self.minutes} | self._measure(method))
        return json.loads(path.read_text())

    def groups(self) -> Groups:
        if not self.data.exists():
            generate_stand_in(self.data, PUBLISHED[self.name], DATA_SEED, self.poses)
        return Groups(self.data)

    def _measure(self, method: str) -> dict[str, Any]:
        groups = self.groups()
        benchmark = Benchmark(groups, split_groups(groups))
        if method == BASELINES:
            return {"transfer": [asdict(score) for score in benchmark.baselines()]}
        minutes = self.minutes or (0 if method == DEFAULT else MINUTES[self.name])
        train_to_file(self.data, self.model(method), METHODS[method] | {"minutes": minutes}, resume=True)
        history = json.loads(Run(self.model(method)).history.read_text())["epochs"]
        model = load_model(self.model(method))
        coders = [Coder(model, refine) for refine in (False, True) if method in REFINED_METHODS or not refine]
        classified = coders if method == DEFAULT else coders[:1]
        return {
            "stages": list({epoch["stage"]: epoch for epoch in history}.values()),
            "transfer": [asdict(score) for coder in coders for score in benchmark.transfers(coder)],
            "disentanglement": [asdict(score) for coder in classified for score in benchmark.disentanglement(coder)],
        }
