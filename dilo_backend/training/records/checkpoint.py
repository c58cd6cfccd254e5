"""All that a run needs to go on, as one safetensors file."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from safetensors.torch import load, save
from torch import Tensor, frombuffer, tensor, uint8
from torch.optim import Optimizer

from blender_addon.shared.formats.versions import versioned
from dilo_backend.errors import reading
from dilo_backend.model.dilo import Model
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.records.history import Epoch, Position
from dilo_backend.training.settings import changed
from dilo_backend.training.stages import Codes

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    """`data` is the data set's digest."""

    config: TrainingConfig
    data: str
    position: Position
    tensors: dict[str, Tensor]

    @staticmethod
    def of(
        config: TrainingConfig, position: Position, model: Model, codes: Codes, optimisers: Sequence[Optimizer]
    ) -> "Checkpoint":
        values = {f"model.{key}": value for key, value in model.state_dict().items()}
        values |= {f"codes.{key}": table for key, table in vars(codes).items()}
        for number, optimiser in enumerate(optimisers):
            for weight, state in optimiser.state_dict()["state"].items():
                values |= {f"optimiser{number}.{weight}.{key}": value for key, value in state.items()}
        tensors = {key: value.cpu().contiguous() for key, value in values.items()}
        return Checkpoint(config, model.record.data, position, tensors)

    def restore_model(self, model: Model) -> Codes:
        model.load_state_dict(self._under("model."))
        return Codes(**self._under("codes."))

    def restore_optimisers(self, optimisers: Sequence[Optimizer]) -> None:
        for number, optimiser in enumerate(optimisers):
            state: dict[int, dict[str, Tensor]] = {}
            for name, value in self._under(f"optimiser{number}.").items():
                weight, key = name.split(".")
                state.setdefault(int(weight), {})[key] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})

    def packed(self) -> bytes:
        header = {"format_version": FORMAT_VERSION, "config": asdict(self.config), "data": self.data}
        header |= {"position": asdict(self.position)}
        # A tensor, since safetensors reads metadata from files only, and processes pass a checkpoint on as bytes.
        return save(self.tensors | {"header": frombuffer(bytearray(json.dumps(header).encode()), dtype=uint8)})

    @staticmethod
    def unpacked(content: bytes, name: str) -> "Checkpoint":
        with reading(name, "a checkpoint (remove it to train afresh)"):
            tensors = load(content)
            header = json.loads(tensors.pop("header").numpy().tobytes())
            versioned(header, FORMAT_VERSION)
            history = [Epoch(**row) for row in header["position"]["history"]]
            config = changed(TrainingConfig(), header["config"])
            position = Position(**header["position"] | {"history": history})
            # Version 1 kept the code tables' steps in the header.
            tensors |= {key: tensor(float(count)) for key, count in header.get("counters", {}).items()}
            return Checkpoint(config, header["data"], position, tensors)

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): value for key, value in self.tensors.items() if key.startswith(prefix)}
