"""A mesh that was only moved or scaled is worked on at its earlier place, where all is known about it."""

from dataclasses import replace
from typing import Any

import numpy as np

from dilo_backend.cache import Cache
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
        self._bindings: tuple[Any, Any] = None, None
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
        if motion.binding is not self._bindings[0]:
            binding, bones = motion.binding, motion.binding.bones
            bones = bones and replace(bones, tails=self._placed(bones.tails))
            self._bindings = (
                binding,
                replace(binding, rest=self.mesh.vertices, joints=self._placed(binding.joints), bones=bones),
            )
        scale, skin = np.float32(self.scale), motion.displacement
        offsets = None if motion.offsets is None else scale * motion.offsets
        skin = skin and replace(skin, moves=scale * skin.moves)
        return Motion(self._bindings[1], motion.rotations, self._placed(motion.positions), root, offsets, skin)

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return (self.scale * points + self.shift).astype(np.float32)


def placement(mesh: Mesh, cache: Cache) -> Placement:
    """Return a mesh where the cache first saw it, if it has only been moved or scaled since."""
    # Hints that hold places are not moved along.
    seen = [] if mesh.hints.joints or mesh.hints.skin else cache.results_of(_copied)
    alike = (Placement(mesh, each.vertices) for each in seen if each.topology == mesh.topology)
    home = next((each.home for each in alike if each.is_exact), mesh.vertices)
    return Placement(mesh, cache(_copied, replace(mesh, vertices=home)).vertices)


def _copied(mesh: Mesh) -> Mesh:
    """The caller may write into its own arrays later."""
    return replace(mesh, vertices=mesh.vertices.copy(), faces=mesh.faces.copy())


def _spread(vertices: np.ndarray) -> float:
    return float(np.linalg.norm(vertices - vertices.mean(0, dtype=np.float64)))
