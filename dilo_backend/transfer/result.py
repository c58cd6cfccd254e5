"""A transfer's result: a binding, its parts' motion, and a residual. Vertices and armatures are views of them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch

from blender_addon.shared.schedule import chunks
from dilo_backend.errors import InputError
from dilo_backend.geometry.bones.skinning import SparseBlend, SparseSkinning, write_frames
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
class Displacement:
    """Smooth offsets of the target's vertices, as a `spread` of the `moves` (T, Q, 3) of some points of its skin."""

    spread: SparseBlend
    moves: np.ndarray

    def term(self, run: slice = slice(None), root: np.ndarray | None = None) -> tuple[SparseBlend, torch.Tensor]:
        """Return what `write_frames` takes for a run of frames, turned by their `root` (T, 3, 4)."""
        moves = torch.from_numpy(self.moves[run])
        turned = moves if root is None else moves @ torch.from_numpy(root[:, :, :3]).mT
        return self.spread, turned.permute(1, 2, 0)


@dataclass(frozen=True, eq=False)
class Motion:
    """T frames of a bound target, with its rigid motion held apart.

    Each part turns by its `rotations` (T, P, 3, 3) and takes its joint to `positions` (T, P, 3), where the target
    stands. The `residual` is added to the skinned vertices, and `root` (T, 4, 4) then moves the whole. It is the sum of
    the skin's `displacement` and of each vertex's own `offsets` (T, W, 3), such as a face's. Either may be missing.
    """

    binding: Binding
    rotations: np.ndarray
    positions: np.ndarray
    root: np.ndarray
    offsets: np.ndarray | None = None
    displacement: Displacement | None = None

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
        rotations, positions, root = (
            np.concatenate([getattr(run, key) for run in runs]) for key in ("rotations", "positions", "root")
        )
        counts, displaced = [len(run.root) for run in runs], [run.displacement for run in runs]
        moves = _joined([each.moves if each else None for each in displaced], counts)
        displacement = None if moves is None else replace(next(filter(None, displaced)), moves=moves)
        offsets = _joined([run.offsets for run in runs], counts)
        return Motion(runs[0].binding, rotations, positions, root, offsets, displacement)

    @property
    def residual(self) -> np.ndarray | None:
        """What is added (T, W, 3) to the skinned vertices, if anything."""
        if not self.displacement:
            return self.offsets
        residual = np.empty((len(self.root), *self.binding.rest.shape), np.float32)
        write_frames(residual, self.displacement.term())
        return residual if self.offsets is None else residual + self.offsets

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
        return replace(self, offsets=offsets if self.offsets is None else self.offsets + offsets)

    def scaled(self, factors: np.ndarray | float, travels: bool) -> "Motion":
        """Return the motion with each vertex's offset from rest times a factor, one for all or (W, 1)."""
        rest = self.binding.rest
        return Motion.displaced(Binding.rigid(rest), factors * (self.deformed - rest), self.root if travels else None)

    def _skinned(self, root: np.ndarray | None) -> np.ndarray:
        vertices = np.empty((len(self.root), *self.binding.rest.shape), np.float32)
        skinning = self.binding.skinning if len(self.binding.joints) > 1 else None

        def fill(run: slice) -> None:
            offsets = None if self.offsets is None else self.offsets[run]
            if skinning:
                then = root[run] if root is not None and offsets is None else None
                terms = [self.displacement.term(run, then)] if self.displacement else []
                table = skinning.table(self.rotations[run], self.positions[run], then)
                write_frames(vertices[run], (skinning, table), *terms)
                if offsets is None:
                    return
            np.add(vertices[run] if skinning else self.binding.rest, 0 if offsets is None else offsets, vertices[run])
            if root is not None:
                vertices[run] = vertices[run] @ root[run, :, :3].swapaxes(1, 2)
                for axis in range(3):  # NumPy broadcasts slowly over rows of three.
                    vertices[run, :, axis] += root[run, axis, 3, None]

        list(side_by_side(*(partial(fill, run) for run in chunks(len(vertices), vertices.shape[1]))))
        return vertices


def _joined(runs: list[np.ndarray | None], counts: list[int]) -> np.ndarray | None:
    """Return runs of so many frames in one array, with zeros for those that are missing, unless all are."""
    if (some := next((run for run in runs if run is not None), None)) is None or len(runs) == 1:
        return some
    none = np.zeros_like(some[0])
    return np.concatenate(
        [np.broadcast_to(none, (n, *none.shape)) if run is None else run for run, n in zip(runs, counts, strict=True)]
    )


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
