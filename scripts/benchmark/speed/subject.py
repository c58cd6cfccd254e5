"""What is measured on, and how a measurement is passed on."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCE, TARGET = "Source", "Target"
# In place of a number of frames: one pose on meshes that are new to the method.
FIRST = 0

# What was measured, for how many frames, and its value.
Readings = Iterator[tuple[str, int, float]]


@dataclass(frozen=True)
class Subject:
    """The files for a target of this many vertices, and the numbers of frames to move it for."""

    folder: Path
    vertices: int
    counts: tuple[int, ...]

    @property
    def scene(self) -> Path:
        return self.folder / f"scene-{self.vertices}.blend"

    @property
    def target(self) -> Path:
        return self.folder / f"target-{self.vertices}.npz"

    def clip(self, count: int) -> Path:
        return self.folder / f"clip-{count}.npz"

    @property
    def runs(self) -> tuple[int, ...]:
        return FIRST, *self.counts


def frames_of(count: int) -> range:
    """No later run has the first one's pose."""
    return range(1, 2) if count == FIRST else range(2, 2 + count)


def seconds(job: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - began
