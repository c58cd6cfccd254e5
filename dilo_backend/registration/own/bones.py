"""A mesh's own bones, as matching sees them."""

from functools import cached_property

import numpy as np
from scipy import sparse

from dilo_backend.geometry.bones.hierarchy import depths, subtrees
from dilo_backend.geometry.fields import closest
from dilo_backend.model.rigged.bone_names import named_bones
from dilo_backend.model.rigged.canonical import COINCIDENT
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.prepare import Surface

# A bone with less than this share of the area has only stray weights.
STRAY = 1e-5


class OwnBones:
    """The J bones of the skin among a mesh's hints, with their `joints` (J, 3) in the space of its surface.

    `weights` (C, J) are the clusters', and `shares` (C, J) those times their share of the area. Row j of `below` (J, J)
    marks bone j and all below it. `areas` (J,) and `centres` (J, 3) are those of each bone's own skin. `moves` (J,)
    marks the bones that have any skin on or below them.
    """

    def __init__(self, surface: Surface) -> None:
        skin, clusters = surface.mesh.hints.skin, surface.clusters
        assert skin
        self.names, self.parents, self.is_bare, self.hints = skin.names, skin.parents, skin.is_bare, surface.mesh.hints
        self.joints, self.below = surface.normalised(skin.joints), subtrees(skin.parents)
        weights = sparse.csr_array(clusters.means @ skin.weights[clusters.first])
        sums, rows = weights.sum(1), np.arange(clusters.count)
        if 0 < (weighted := sums > 0).sum() < len(rows):
            # What the artist left without weights goes with the nearest skin.
            rows[~weighted] = rows[weighted][closest(clusters.centres[~weighted], clusters.centres[weighted])[1]]
        self.weights = sparse.csr_array(sparse.diags_array(1 / sums[rows].clip(1e-30)) @ weights[rows])
        self.shares = sparse.csr_array(sparse.diags_array(clusters.areas / clusters.areas.sum()) @ self.weights)
        self.areas = self.shares.sum(0)
        self.centres = (self.shares.T @ clusters.centres + 1e-12 * self.joints) / (self.areas[:, None] + 1e-12)
        self.has_skin = (self.areas > STRAY) | self.is_bare
        self.moves = self.below @ self.has_skin
        self.size = float(np.ptp(surface.points, axis=0).max())

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def is_leaf(self) -> np.ndarray:
        """Marks the bones (J,) that move skin, and have none below them that does."""
        return self.moves & ((self.below & self.moves).sum(1) == 1)

    @cached_property
    def chains(self) -> list[np.ndarray]:
        """For each leaf, the bones from the last fork above it down to it."""
        is_single, levels = (self.below & self.is_leaf).sum(1) == 1, depths(self.parents)
        chains = (np.flatnonzero(self.below[:, leaf] & is_single) for leaf in np.flatnonzero(self.is_leaf))
        return [chain[levels[chain].argsort()] for chain in chains]

    def named(self, skeleton: Skeleton) -> np.ndarray:
        """Return the own bone (K,) that is named like each of a skeleton's, or -1. Controls often share names."""
        return named_bones(skeleton, [name * bool(moves) for name, moves in zip(self.names, self.moves, strict=True)])

    def fellows(self, bone: int) -> np.ndarray:
        """Mark a bone and its siblings that start where it does (J,), as the bones of a palm may."""
        gaps = np.abs(self.joints - self.joints[bone]).max(1)
        return (self.parents == self.parents[bone]) & (gaps < COINCIDENT * self.size)
