"""A binding and its motion as a game engine takes them: one root, bones of fixed length, and four weights a vertex."""

from dataclasses import dataclass

import numpy as np
import torch

from dilo_backend.errors import InputError
from dilo_backend.geometry.hierarchy import subtrees
from dilo_backend.geometry.rotations import nearest_rotation
from dilo_backend.geometry.skinning import strongest_entries, weight_matrix
from dilo_backend.once import once
from dilo_backend.transfer.result import Binding, Motion

BONES_PER_VERTEX = 4


@dataclass(frozen=True, eq=False)
class Armature:
    """K bones in the target's own pose and space, each after its parent; the root is first, and its parent is -1.

    A bone goes from its joint (K, 3) to its tail (K, 3). The columns of `axes` (K, 3, 3) are the character's left, back
    and up as that bone carries them. Each vertex has `weights` (W, 4) on its `bones` (W, 4). `parts` (K,) are the
    binding's that the bones stand for.
    """

    names: tuple[str, ...]
    parents: np.ndarray
    joints: np.ndarray
    tails: np.ndarray
    axes: np.ndarray
    bones: np.ndarray
    weights: np.ndarray
    parts: np.ndarray

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What an .npz file holds of it, where the weights (W, K) are dense."""
        weights = weight_matrix(self.bones, self.weights, len(self.names)).toarray()
        return {key: np.asarray(getattr(self, key)) for key in ("names", "parents", "joints", "tails")} | {
            "weights": weights
        }

    def poses(self, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
        """Return each bone's world rotation (T, K, 3, 3) from the target's own pose, and the root's joint (T, 3)."""
        turns, shifts = motion.root[:, :3, :3], motion.root[:, :3, 3]
        root = (turns @ motion.positions[:, self.parts[0], :, None])[..., 0] + shifts
        return turns[:, None] @ motion.rotations[:, self.parts], root

    def correctives(self, motion: Motion) -> np.ndarray | None:
        """Return the offsets (T, W, 3) that give the motion's residual once they are skinned, as shape keys are."""
        if motion.residual is None:
            return None
        weights, turns = weight_matrix(self.bones, self.weights, len(self.names)), motion.rotations[:, self.parts]
        blends = (
            nearest_rotation(torch.from_numpy(weights @ each.reshape(-1, 9)).view(-1, 3, 3)).numpy() for each in turns
        )
        return np.stack([np.einsum("vij,vi->vj", *each) for each in zip(blends, motion.residual, strict=True)])


@once
def armature_of(binding: Binding, name: str) -> Armature:
    """Return the armature of a binding of the target called `name`. Optional bones that move nothing are left out."""
    if (bones := binding.bones) is None:
        raise InputError(f"{name} has no skeleton in this transfer, which is not of a whole character; use shape keys")
    hosts = bones.hosts[binding.parts]
    if (binding.weights[hosts < 0] > 0.5).any():
        raise InputError(f"{name} stands on a base, which an armature would carry along; make that a separate mesh")
    weights = weight_matrix(hosts.clip(0), binding.weights * (hosts >= 0), len(bones.names)).copy()
    weights.sum_duplicates()
    moves = weights.max(0).toarray() > 0.2
    kept = np.flatnonzero(subtrees(bones.parents) @ (moves | ~bones.is_optional))
    numbers = np.full(len(bones.names), -1)
    numbers[kept] = np.arange(len(kept))
    for bone in np.flatnonzero(numbers < 0):
        numbers[bone] = numbers[bones.parents[bone]]
    merged = weights @ weight_matrix(numbers[:, None], np.ones((len(numbers), 1), np.float32), len(kept))
    parents = np.where(bones.parents[kept] < 0, -1, numbers[bones.parents[kept]])
    places = binding.joints[kept], bones.tails[kept], bones.axes[kept]
    names = tuple(bones.names[bone] for bone in kept)
    return Armature(names, parents, *places, *strongest_entries(merged, BONES_PER_VERTEX), kept)
