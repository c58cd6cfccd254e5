"""The folder beside a model, MODEL.training, which holds its settings, its curves and its checkpoint."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from blender_addon.shared.formats.versions import write_json
from blender_addon.shared.output import replacing
from dilo_backend.errors import InputError
from dilo_backend.training.records.checkpoint import Checkpoint
from dilo_backend.training.records.curves import draw_curves
from dilo_backend.training.records.history import Epoch


class Run:
    def __init__(self, model: Path) -> None:
        self.folder = model.with_name(f"{model.name.removesuffix('.safetensors')}.training")
        self.checkpoint = self.folder / "checkpoint.safetensors"
        self.binding = self.folder / "binding.safetensors"
        self.settings = self.folder / "config.toml"
        self.history = self.folder / "history.json"
        self.curves = self.folder / "losses.png"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep a second run out, and clear the drafts that a killed one left."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout as problem:
            raise InputError(f"Another run is training into {self.folder}; choose another output") from problem
        with lock:
            for draft in self.folder.glob(".dilo-*"):
                shutil.rmtree(draft)
            yield

    def save(self, checkpoint: Checkpoint) -> None:
        with replacing(self.checkpoint) as draft:
            draft.write_bytes(checkpoint.packed())

    def report(self, history: list[Epoch]) -> None:
        write_json(self.history, {"epochs": [asdict(epoch) for epoch in history]})
        if history:
            draw_curves(history, self.curves)
