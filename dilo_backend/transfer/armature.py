"""A binding and its motion as a game engine takes them: one root, bones of fixed length, and four weights a vertex."""

from dataclasses import dataclass

import numpy as np
import torch

from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import InputError
from dilo_backend.geometry.bones.hierarchy import subtrees
from dilo_backend.geometry.bones.skinning import strongest_entries, weight_matrix
from dilo_backend.geometry.rotations import nearest_rotation
from dilo_backend.geometry.surface import vertex_areas
from dilo_backend.once import once
from dilo_backend.transfer.result import Binding, Motion
from dilo_backend.transfer.skinning.decomposition import decomposition
from dilo_backend.transfer.skinning.jointed import JointedFit

BONES_PER_VERTEX = 4


@dataclass(frozen=True, eq=False)
class Armature:
    """K bones in the target's own pose and space, each after its parent; the root is first, and its parent is -1.

    A bone goes from its joint (K, 3) to its tail (K, 3). The columns of `axes` (K, 3, 3) are the character's left, back
    and up as that bone carries them. Each vertex has `weights` (W, 4) on its `bones` (W, 4). `parts` (K,) are the
    binding's that the bones stand for, unless they have a `fit` to all of the parts.
    """

    names: tuple[str, ...]
    parents: np.ndarray
    joints: np.ndarray
    tails: np.ndarray
    axes: np.ndarray
    bones: np.ndarray
    weights: np.ndarray
    parts: np.ndarray
    fit: JointedFit | None = None

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What an .npz file holds of it, where the weights (W, K) are dense."""
        weights = weight_matrix(self.bones, self.weights, len(self.names)).toarray()
        return {key: np.asarray(getattr(self, key)) for key in ("names", "parents", "joints", "tails")} | {
            "weights": weights
        }

    def poses(self, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
        """Return each bone's world rotation (T, K, 3, 3) from the target's own pose, and the root's joint (T, 3)."""
        if self.fit:
            return self.fit(motion)
        turns = motion.root[:, None, :3, :3] @ motion.rotations[:, self.parts]
        return turns, motion.placed(motion.positions[:, self.parts[0]])

    def correctives(self, motion: Motion) -> np.ndarray | None:
        """Return the offsets (T, W, 3) that give the motion's residual once they are skinned, as shape keys are."""
        if (residual := motion.residual) is None:
            return None
        weights = weight_matrix(self.bones, self.weights, len(self.names))
        turns = motion.root[:, None, :3, :3].swapaxes(2, 3) @ self.poses(motion)[0]
        blends = (
            nearest_rotation(torch.from_numpy(weights @ each.reshape(-1, 9)).view(-1, 3, 3)).numpy() for each in turns
        )
        return np.stack([np.einsum("vij,vi->vj", *each) for each in zip(blends, residual, strict=True)])


@once
def armature_of(binding: Binding, name: str) -> Armature:
    """Return the armature of a binding that has bones. Optional ones that move nothing are left out."""
    bones = binding.bones
    assert bones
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


def decomposed_armature(binding: Binding, target: Mesh, rotations: np.ndarray, positions: np.ndarray) -> Armature:
    """Return an armature for a binding that has no bones, from a few frames (S, P, ...) of its parts' motion."""
    binding.check_jointed(target.name)
    areas = vertex_areas(target.vertices.astype(float), target.faces) + 1e-30
    found = decomposition(binding, areas, rotations, positions)
    count = len(found.parents)
    merged = weight_matrix(found.hosts[binding.parts], binding.weights, count).copy()
    merged.sum_duplicates()
    bones, weights = strongest_entries(merged, BONES_PER_VERTEX)
    fit = JointedFit(binding, areas, weight_matrix(bones, weights, count), found.parents, found.joints, 0)
    names, axes = ("Root", *(f"Bone{number}" for number in range(1, count))), np.tile(np.eye(3), (count, 1, 1))
    return Armature(names, found.parents, found.joints, found.tails, axes, bones, weights, np.zeros(0, int), fit)
