"""What a transfer gives back."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Motion:
    """The target's frames, with the rigid motion held apart.

    `deformed` (T, W, 3) is the target posed where it stands, and `root` (T, 4, 4) then turns and moves it.
    """

    deformed: np.ndarray
    root: np.ndarray

    @property
    def vertices(self) -> np.ndarray:
        """The two combined (T, W, 3)."""
        vertices = self.deformed @ self.root[:, :3, :3].swapaxes(1, 2)
        for axis in range(3):  # NumPy broadcasts slowly over rows of three.
            vertices[..., axis] += self.root[:, axis, 3, None]
        return vertices

    def within(self, rest: np.ndarray, mask: np.ndarray) -> "Motion":
        """The motion of the masked vertices (W,) alone. The others stay at `rest` (W, 3), so there is no travel."""
        still = np.broadcast_to(np.eye(4, dtype=np.float32), self.root.shape)
        return Motion(rest + mask[:, None] * (self.deformed - rest), still)


@dataclass(frozen=True)
class Report:
    """Which model ran, if any, and how far it stayed from each mesh, as a share of that mesh's size."""

    model: str | None
    source_misfit: float
    target_misfit: float

    def __str__(self) -> str:
        if self.model is None:
            return f"no model, meshes matched directly, misfit {self.target_misfit:.1%}"
        return f"model '{self.model}', misfit: source {self.source_misfit:.1%}, target {self.target_misfit:.1%}"


@dataclass(frozen=True, eq=False)
class Result(Motion):
    """A whole transferred clip."""

    faces: np.ndarray
    report: Report
