"""What is measured on, and how a measurement is passed on."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCE, TARGET = "Source", "Target"
# In place of a number of frames: one pose on meshes that are new to the method.
FIRST = 0
USUAL, LARGE, HUGE = 14_000, 100_000, 1_000_000
SHORT, LONG = 250, 2500

# What was measured, for how many frames, and its value.
Readings = Iterator[tuple[str, int, float]]


@dataclass(frozen=True)
class Case:
    """A source and a target of one `cast`, and the settings. A `skeleton` is a person's, and has no mesh."""

    cast: str = "people"
    vertices: int = USUAL
    contacts: bool = True
    armature: bool = False

    @property
    def flags(self) -> list[str]:
        """The settings, as both commands take them."""
        return ["--no-contacts"] * (not self.contacts) + ["--armature"] * self.armature


@dataclass(frozen=True)
class Subject:
    """A case's files, and the numbers of frames to move its target for."""

    folder: Path
    case: Case
    counts: tuple[int, ...]

    @property
    def scene(self) -> Path:
        return self.folder / f"{self.case.cast}-{self.case.vertices}.blend"

    @property
    def target(self) -> Path:
        return self.scene.with_suffix(".npz")

    def clip(self, count: int) -> Path:
        return self.folder / f"{self.case.cast}-clip-{count}.{'bvh' if self.case.cast == 'skeleton' else 'npz'}"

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
