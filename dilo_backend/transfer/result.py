"""A transfer's result: a binding, its parts' motion, and a residual. Vertices and armatures are views of them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from blender_addon.shared.schedule import chunks
from dilo_backend.errors import InputError
from dilo_backend.geometry.bones.skinning import SparseSkinning
from dilo_backend.registration.own.match import BoneMatch
from dilo_backend.threads import side_by_side


@dataclass(frozen=True, eq=False)
class Bones:
    """The first K parts of a binding, when they are a skeleton. Each bone comes after its parent; the root's is -1.

    The columns of `axes` (K, 3, 3) are the character's left, back and up as each bone carries them in the target's own
    pose, and `tails` (K, 3) are where the bones end. `hosts` (P,) gives each of the binding's parts the bone that
    stands for it, or -1 for scenery. `is_optional` (K,) marks those that an armature may do without. A target that
    is bound by its own bones has their `match`.
    """

    names: tuple[str, ...]
    parents: np.ndarray
    axes: np.ndarray
    tails: np.ndarray
    hosts: np.ndarray
    is_optional: np.ndarray
    match: BoneMatch | None = None


@dataclass(frozen=True, eq=False)
class Binding:
    """How the target's vertices, at `rest` (W, 3), follow P parts that turn about their `joints` (P, 3).

    Each vertex has `weights` (W, N), which sum to one, on its `parts` (W, N).
    """

    rest: np.ndarray
    joints: np.ndarray
    parts: np.ndarray
    weights: np.ndarray
    bones: Bones | None = None

    @staticmethod
    def rigid(rest: np.ndarray) -> "Binding":
        """Return the binding of a mesh that is one part, and that only its residual deforms."""
        parts = np.broadcast_to(np.int32(0), (len(rest), 1))
        return Binding(rest, np.zeros((1, 3), np.float32), parts, np.broadcast_to(np.float32(1), parts.shape))

    def check_jointed(self, name: str) -> None:
        """Refuse an armature for the target called `name` if only its residual deforms it."""
        if len(self.joints) == 1:
            raise InputError(
                f"No bones move {name} in a transfer of a face, with a mask, or at another strength; use shape keys"
            )

    @cached_property
    def skinning(self) -> SparseSkinning:
        return SparseSkinning(self.rest, self.joints, self.parts, self.weights)


@dataclass(frozen=True, eq=False)
class Motion:
    """T frames of a bound target, with its rigid motion held apart.

    Each part turns by its `rotations` (T, P, 3, 3) and takes its joint to `positions` (T, P, 3), where the target
    stands. The `residual` (T, W, 3), if any, is added to the skinned vertices. `root` (T, 4, 4) then moves the whole.
    """

    binding: Binding
    rotations: np.ndarray
    positions: np.ndarray
    root: np.ndarray
    residual: np.ndarray | None = None

    @staticmethod
    def displaced(binding: Binding, offsets: np.ndarray, root: np.ndarray | None = None) -> "Motion":
        """Return the motion of a `Binding.rigid` mesh whose vertices move by `offsets` (T, W, 3)."""
        still = np.tile(np.eye(4, dtype=np.float32), (len(offsets), 1, 1))
        root = still if root is None else root.astype(np.float32)
        return Motion(
            binding, still[:, None, :3, :3], still[:, None, :3, 3], root, offsets.astype(np.float32, copy=False)
        )

    @staticmethod
    def joined(runs: list["Motion"]) -> "Motion":
        """Return runs of frames of one binding, one after another."""
        arrays = (np.concatenate([getattr(run, key) for run in runs]) for key in ("rotations", "positions", "root"))
        motion = Motion(runs[0].binding, *arrays)
        if all(run.residual is None for run in runs):
            return motion
        none = np.zeros_like(motion.binding.rest)
        residuals = [
            np.broadcast_to(none, (len(run.root), *none.shape)) if run.residual is None else run.residual
            for run in runs
        ]
        return replace(motion, residual=np.concatenate(residuals))

    @cached_property
    def deformed(self) -> np.ndarray:
        """The target's vertices (T, W, 3), posed where it stands."""
        return self._skinned(None)

    @property
    def vertices(self) -> np.ndarray:
        """The target's vertices (T, W, 3), posed and moved by `root`."""
        return self._skinned(self.root[:, :3])

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Return a point of each frame (T, 3), moved by `root`."""
        return (self.root[:, :3, :3] @ points[..., None])[..., 0] + self.root[:, :3, 3]

    def adding(self, offsets: np.ndarray) -> "Motion":
        """Return the motion with offsets (T, W, 3) added to its residual."""
        return replace(self, residual=offsets if self.residual is None else self.residual + offsets)

    def scaled(self, factors: np.ndarray | float, travels: bool) -> "Motion":
        """Return the motion with each vertex's offset from rest times a factor, one for all or (W, 1)."""
        rest = self.binding.rest
        return Motion.displaced(Binding.rigid(rest), factors * (self.deformed - rest), self.root if travels else None)

    def _skinned(self, root: np.ndarray | None) -> np.ndarray:
        vertices = np.empty((len(self.root), *self.binding.rest.shape), np.float32)
        skinning = self.binding.skinning if len(self.binding.joints) > 1 else None

        def fill(run: slice) -> None:
            offsets = None if self.residual is None else self.residual[run]
            if skinning and offsets is None:
                skinning(self.rotations[run], self.positions[run], vertices[run], None if root is None else root[run])
                return
            if skinning:
                skinning(self.rotations[run], self.positions[run], vertices[run])
            np.add(vertices[run] if skinning else self.binding.rest, 0 if offsets is None else offsets, vertices[run])
            if root is not None:
                vertices[run] = vertices[run] @ root[run, :, :3].swapaxes(1, 2)
                for axis in range(3):  # NumPy broadcasts slowly over rows of three.
                    vertices[run, :, axis] += root[run, axis, 3, None]

        list(side_by_side(*(partial(fill, run) for run in chunks(len(vertices), vertices.shape[1]))))
        return vertices


@dataclass(frozen=True)
class Report:
    """Which model ran, if any, and how far it stayed from each mesh, as a share of that mesh's size.

    For a model with a skeleton, that is the distance by which its joints are expected to miss.
    """

    model: str | None
    source_misfit: float
    target_misfit: float

    def __str__(self) -> str:
        if self.model is None:
            return f"no model, meshes matched directly, misfit {self.target_misfit:.1%}"
        return f"model '{self.model}', misfit: source {self.source_misfit:.1%}, target {self.target_misfit:.1%}"
