"""Forward kinematics by Blender's rules, and its inverse."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .quaternions import normalised

# A bone that points sideways by more than this cosine is part of an arm.
SIDEWAYS = 0.5
# As a share of the skeleton's size. Blender deletes a bone of no length.
MIN_LENGTH = 1e-3


@dataclass(frozen=True, eq=False)
class Skeleton:
    """K bones, each after its parent, with their rigid `rest` matrices (K, 4, 4) in the armature's space.

    A root's parent is -1. A bone that `is_fixed` (K,) cannot leave its joint, and one that `is_hinged` (K,) does not
    inherit its parent's rotation. A bone's basis is its transform from rest, as keyframes hold it.
    """

    names: tuple[str, ...]
    parents: np.ndarray
    rest: np.ndarray
    lengths: np.ndarray
    is_fixed: np.ndarray
    is_hinged: np.ndarray

    @cached_property
    def links(self) -> np.ndarray:
        """Each bone's rest matrix (K, 4, 4) in its parent's space."""
        return np.linalg.inv(np.where(self.parents[:, None, None] < 0, np.eye(4), self.rest[self.parents])) @ self.rest

    def posed(self, bases: np.ndarray) -> np.ndarray:
        """Return the bones' matrices (T, K, 4, 4) in the armature's space, from their bases (T, K, 4, 4)."""
        return self.solved(bases, bases, np.zeros(len(self.names), bool))[1]

    def solved(self, wanted: np.ndarray, bases: np.ndarray, is_driven: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bases that bring the bones that are driven (K,) to `wanted` (T, K, 4, 4), and all bones' matrices.

        The other bones keep their `bases` (T, K, 4, 4).
        """
        bases, wanted = bases.swapaxes(0, 1).copy(), wanted.swapaxes(0, 1)
        posed = np.empty_like(bases)
        for bone, (parent, basis) in enumerate(zip(self.parents, bases, strict=True)):
            space = self.rest[bone, None] if parent < 0 else posed[parent] @ self.links[bone]
            turn = self.rest[bone, None, :3, :3] if self.is_hinged[bone] else space[:, :3, :3]
            if is_driven[bone]:
                basis[:, :3, :3] = turn.swapaxes(1, 2) @ wanted[bone, :, :3, :3]
                if not self.is_fixed[bone]:
                    basis[:, :3, 3] = ((wanted[bone, :, :3, 3] - space[:, :3, 3])[:, None] @ space[:, :3, :3])[:, 0]
            np.matmul(space, basis, out=posed[bone])
            if is_driven[bone]:  # The product's rounding error would double with each generation.
                posed[bone, :, :3, :3] = wanted[bone, :, :3, :3]
            elif self.is_hinged[bone]:
                posed[bone, :, :3, :3] = turn @ basis[:, :3, :3]
        return bases.swapaxes(0, 1), posed.swapaxes(0, 1)


def identities(*shape: int) -> np.ndarray:
    return np.tile(np.eye(4), (*shape, 1, 1))


def rigid(rotations: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """Return the matrices (..., 4, 4) of rotations (..., 3, 3) and translations (..., 3)."""
    matrices = identities(*rotations.shape[:-2])
    matrices[..., :3, :3], matrices[..., :3, 3] = rotations, translations
    return matrices


def new_skeleton(
    names: list[str], parents: np.ndarray, joints: np.ndarray, tails: np.ndarray, axes: np.ndarray
) -> Skeleton:
    """Return bones from `joints` (K, 3) to `tails` (K, 3), rolled so that knees, elbows and fingers bend about +X.

    The columns of `axes` (K, 3, 3) are the character's left, back and up at each bone. Mirror images get the rolls
    that Blender's Symmetrize gives.
    """
    (left, back, up), spans = np.moveaxis(axes.astype(float), 2, 0), (tails - joints).astype(float)
    lengths, least = np.linalg.norm(spans, axis=1), MIN_LENGTH * np.ptp(joints, axis=0).max()
    along = normalised(np.where(lengths[:, None] < least, up, spans))
    in_hand = np.array([name.endswith("Hand") for name in names])
    for bone, parent in enumerate(parents[1:], 1):
        in_hand[bone] |= in_hand[parent]
    is_arm = in_hand | (np.abs((along * left).sum(1)) > SIDEWAYS)
    bend = np.where(is_arm[:, None], -np.where(in_hand[:, None], up, back), np.cross(left, along))
    hinge = normalised(np.cross(along, bend))
    rest = rigid(np.stack([hinge, along, np.cross(hinge, along)], 2), joints)
    return Skeleton(tuple(names), parents, rest, lengths.clip(least), parents >= 0, np.zeros(len(names), bool))
