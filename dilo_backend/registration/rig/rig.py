"""A skeleton and skin weights on a mesh."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.rotations import rotate
from dilo_backend.geometry.sampling import Samples
from dilo_backend.model.rigged.canonical import aimed, tails
from dilo_backend.model.rigged.mannequin import Build, boxes, reposed, unposed
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.own.match import BoneMatch
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.confidence import Confidence

# Samples for each bone that stand for its skin, where it has so many.
PROBES_PER_BONE, PROBES_PER_DETAIL = 160, 40
# A loose piece that is no larger than this across, on a surface of area one, is rigid: 10 cm on a person.
SMALL_PIECE = 0.08
# A sole is as low as this share of a foot's samples, which leaves out a spur or a stray vertex.
SOLE_QUANTILE = 0.01


@dataclass(frozen=True, eq=False)
class Probes:
    """Some `samples` of a rigged surface, with their skin `weights` (P, K) and the `areas` (P,) that they stand for."""

    samples: Samples
    weights: Tensor
    areas: Tensor

    @property
    def points(self) -> Tensor:
        return torch.from_numpy(self.samples.points)

    @property
    def normals(self) -> Tensor:
        return torch.from_numpy(self.samples.normals)


@dataclass(frozen=True, eq=False)
class Cape:
    """A bone beyond the skeleton's, below `parent`. It moves the clusters by these `shares` (C,)."""

    parent: int
    joint: np.ndarray
    tail: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True, eq=False)
class Rig:
    """A skeleton in a mesh's own pose, in the space of its `surface`.

    The columns of `axes` (3, 3) are the left, back and up of the floor under it. `rotations` (K, 3, 3) turn the bones
    from the skeleton's reference pose to the mesh's, with the `joints` (K, 3). `weights` (C, K + 1) are those of the
    surface's clusters, and the last is that of scenery. `samples` are dense on the hands; each stands for its `areas`.
    `misfit` is the joints' expected miss, and `sharpness` how far a fit of DiLO's codes has overruled the network.
    A mesh that is bound by its own bones has their `match`. `cloth` (C,) marks the clusters of skirts and capes.
    """

    skeleton: Skeleton
    surface: Surface
    axes: Tensor
    joints: Tensor
    rotations: Tensor
    weights: np.ndarray
    samples: Samples
    areas: np.ndarray
    is_standing: bool
    misfit: float
    confidence: Confidence
    sharpness: float = 0.0
    match: BoneMatch | None = None
    cloth: np.ndarray | None = None
    cape: Cape | None = None

    @cached_property
    def probes(self) -> Probes:
        weights = (self.surface.cluster_reader(self.samples) @ self.weights).astype(np.float32)
        owners, counts = weights.argmax(1), np.where(self.skeleton.is_detail, PROBES_PER_DETAIL, PROBES_PER_BONE)
        own = [np.flatnonzero(owners == bone) for bone in range(len(self.skeleton))]
        picks = [each[:count] for each, count in zip(own, counts, strict=True)]
        areas = [
            np.full(len(some), self.areas[each].sum() / max(len(some), 1))
            for each, some in zip(own, picks, strict=True)
        ]
        chosen = np.concatenate(picks)
        skin = weights[chosen, :-1] / weights[chosen, :-1].sum(1, keepdims=True)
        return Probes(self.samples[chosen], torch.from_numpy(skin), torch.from_numpy(np.concatenate(areas)).float())

    @cached_property
    def is_scenery(self) -> np.ndarray:
        """Marks the mesh's vertices (W,) that stay where they are, such as a pedestal's."""
        clusters = self.surface.clusters
        return (self.weights[:, -1] > 0.5)[clusters.labels[clusters.twin]]

    @cached_property
    def meets_floor(self) -> np.ndarray:
        """Marks the mesh's vertices (W,) that stay above the floor. A hem does not lift its wearer off their feet."""
        solid, clusters = self.surface.mesh.used & ~self.is_scenery, self.surface.clusters
        if self.cloth is None or not self.has_skin[self.skeleton.in_foot].any():
            return solid
        return solid & ~self.cloth[clusters.labels[clusters.twin]]

    @cached_property
    def has_skin(self) -> np.ndarray:
        """Marks the bones (K,) that some of the mesh mainly follows."""
        return self.probes.weights.argmax(1).bincount(minlength=len(self.skeleton)).numpy() > 2

    @cached_property
    def is_small_piece(self) -> np.ndarray:
        """Marks the loose pieces that lie across a joint, but are too small to bend with it, such as a buckle."""
        clusters = self.surface.clusters
        order = clusters.pieces.argsort()
        starts = np.flatnonzero(np.diff(clusters.pieces[order], prepend=-1))
        values = np.column_stack(
            [clusters.centres, self.weights.max(1), self.weights[:, :-1] @ self.skeleton.is_detail]
        )
        low, high = (each.reduceat(values[order], starts) for each in (np.minimum, np.maximum))
        return ((high - low)[:, :3].max(1) < SMALL_PIECE) & (low[:, 3] < 1) & (high[:, 4] < 0.5)

    @cached_property
    def is_soft(self) -> np.ndarray:
        """Marks the clusters (C,) of the pieces that bend, and so may take a residual."""
        pieces = self.surface.clusters.pieces
        return (~self.is_small_piece & (np.bincount(pieces, self.weights.max(1) < 1) > 0))[pieces]

    @property
    def tails(self) -> Tensor:
        return tails(self.skeleton, self.joints, self.rotations)

    @cached_property
    def reference_joints(self) -> Tensor:
        """The joints (K, 3) in the reference pose, where Z is up."""
        return reposed(self.skeleton, self.joints, self.rotations.mT)

    @cached_property
    def reference_probes(self) -> tuple[Tensor, Tensor]:
        """The probes' points and normals (P, 3) in the reference pose."""
        probes = self.probes
        points, blend = unposed(probes.points, probes.weights, self.joints, self.rotations, self.reference_joints)
        return points, torch.nn.functional.normalize(rotate(blend.mT, probes.normals), dim=1)

    @cached_property
    def boxes(self) -> tuple[Tensor, Tensor]:
        """The centre, from its joint, and the half size (K, 3) of each bone's skin in the reference pose."""
        owners = self.probes.weights.argmax(1)
        return boxes(self.reference_probes[0] - self.reference_joints[owners], owners, len(self.skeleton))

    @cached_property
    def tail_share(self) -> float:
        """The share of the area that follows the root from over a leg's length away: what has no bones of its own."""
        probes = self.probes
        far = (probes.points - self.joints[0]).norm(dim=1) > self.leg_length
        return float((probes.areas * probes.weights[:, 0]) @ far.float() / probes.areas.sum())

    @property
    def build(self) -> Build:
        return Build(self.reference_joints, self.boxes[1])

    @cached_property
    def leg_length(self) -> float:
        """The height of the tops of the legs above the soles, in the reference pose. Without legs, the root's."""
        legs, heights = self.skeleton.limbs("leg"), self.reference_probes[0][:, 2]
        on_legs = self.skeleton.subtrees[legs].any(0)[self.probes.weights.argmax(1)]
        sole = (heights[on_legs] if on_legs.any() else heights).quantile(SOLE_QUANTILE)
        top = self.reference_joints[legs if len(legs) else [0], 2].mean()
        return float((top - sole).clamp_min(0.02 * (heights.max() - heights.min())))

    def reaimed(self, joints: Tensor) -> Tensor:
        """Return the rotations (K, 3, 3) with each limb's bones swung as far as other joints (K, 3) swing them."""
        before, after = (aimed(self.skeleton, each, self.rotations, net_share=0) for each in (self.joints, joints))
        return after @ before.mT @ self.rotations

    def with_bones(self, joints: Tensor, rotations: Tensor) -> "Rig":
        """Return the rig with other joints and rotations, and with the probes that it has."""
        rig = replace(self, joints=joints, rotations=rotations)
        vars(rig).update(probes=self.probes)
        return rig

    def to_world(self, points: Tensor) -> np.ndarray:
        """Return points (..., 3) of the surface's space in the mesh's."""
        return (points.numpy() * self.surface.size + self.surface.centre).astype(np.float32)
