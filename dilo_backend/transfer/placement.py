"""A mesh that was only moved or scaled is worked on at its earlier place, where all is known about it."""

from dataclasses import replace

import numpy as np

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.fields import lengths
from dilo_backend.transfer.result import Motion

# What a few products in single precision leave, as a share of a vertex's distance from the origin.
ROUNDING = 1e-6
# A home this many times further from the origin would round the motion visibly.
REMOTE = 100


class Placement:
    """A `mesh` as `scale` times its vertices at `home`, plus `shift`. Offsets are passed, so still stays still."""

    def __init__(self, mesh: Mesh, home: np.ndarray) -> None:
        self.mesh, self.home = mesh, home
        self.is_home = np.array_equal(mesh.vertices, home)
        self.scale, self.shift = 1.0, np.zeros(3)
        if not self.is_home and min(spreads := [_spread(each) for each in (mesh.vertices, home)]) > 0:
            self.scale = spreads[0] / spreads[1]
            self.shift = (mesh.vertices - self.scale * home).mean(0, dtype=np.float64)

    @property
    def is_exact(self) -> bool:
        if self.is_home:
            return True
        scaled = self.scale * self.home
        own, at_home = lengths(self.mesh.vertices), lengths(scaled)
        allowed = ROUNDING * (own + at_home + np.median(own))
        alike = (lengths(scaled + self.shift - self.mesh.vertices) <= allowed).all()
        return bool(alike and np.median(at_home) < REMOTE * np.median(own))

    def homewards(self, frames: np.ndarray) -> np.ndarray:
        """The mesh's frames (T, V, 3), as they would be at home."""
        return frames if self.is_home else self.home + (frames - self.mesh.vertices) / self.scale

    def outwards(self, motion: Motion) -> Motion:
        """A motion at home, for the mesh where it is."""
        if self.is_home:
            return motion
        root = motion.root.copy()
        root[:, :3, 3] = self.scale * root[:, :3, 3] + (self.shift - root[:, :3, :3] @ self.shift)
        return replace(motion, deformed=self.mesh.vertices + self.scale * (motion.deformed - self.home), root=root)


def _spread(vertices: np.ndarray) -> float:
    return float(np.linalg.norm(vertices - vertices.mean(0, dtype=np.float64)))
