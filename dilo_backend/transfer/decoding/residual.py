"""Carry what bones cannot express, such as a breath or a bulging muscle, from the source's skin to the target's."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.geometry.bones.skinning import (
    SparseBlend,
    SparseSkinning,
    strongest_entries,
    transform_table,
    weight_matrix,
)
from dilo_backend.geometry.rotations import rotate
from dilo_backend.once import once
from dilo_backend.registration.prepare import BLOCK
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.result import Displacement
from dilo_backend.transfer.sources.bones import Tracked

# The bones that a probe's weights are fitted among, and the miss, in leg lengths, that a change of one is worth.
# The close fit says whether there is a residual at all; the loose one, which explains less of it away, what it is.
CANDIDATES, REWEIGHTING, MAX_CHANGE = 6, (0.004, 0.04), 1.0
# In leg lengths. Less is the error of the bones' fit; more is a cape or a weapon that moves by itself.
FAINT, WILD = (0.004, 0.012), (0.12, 0.2)
# The residual is carried in frames where between these shares of the skin have one.
TELLING_SHARE = (0.025, 0.045)
# The probes that a probe or a cluster blends, and those that a vertex does.
NEIGHBOURS, PROBES_PER_VERTEX = 6, 8
# When skins are matched, what a normal and a bone's weight count for beside a place within the bone's box.
NORMAL_LENGTH, BONE_LENGTH = 0.5, 2.0


class SkinResidual:
    """The source's probes, less where skinning puts them, are laid on the like places of the target's bones.

    Those are found on the source's rig as it was `bound`, before a clip moved its joints, and so serve every clip.
    """

    def __init__(self, source: Rig, survey: Tracked, target: Rig, bound: Rig) -> None:
        self.source, self.target, self.bound, probes = source, target, bound, source.probes
        bones, given = _candidates(bound)
        points, joints = probes.points.numpy(), source.joints.numpy()
        # The source's own weights differ from the network's, which is no residual: they are refitted to the survey.
        each_alone = SparseSkinning(
            points.repeat(bones.shape[1], 0), joints, bones.reshape(-1, 1), np.ones((bones.size, 1))
        )
        choices = each_alone(transform_table(survey.turns, survey.joints)).view(*bones.shape, -1)
        skinned = given[:, None] @ choices
        effects, misses = choices - skinned, survey.points.permute(1, 2, 0).flatten(1)[:, None] - skinned
        gram, pulls = effects @ effects.mT, effects @ misses.mT

        def refitted(worth: float) -> SparseSkinning:
            ridge = len(survey.turns) * (worth * source.leg_length) ** 2 * torch.eye(bones.shape[1])
            changes = torch.linalg.solve(gram + ridge, pulls)[..., 0]
            # No skin has weights far outside 0 to 1, by which bones that hardly move could explain anything.
            changes /= (changes.abs().sum(1, keepdim=True) / MAX_CHANGE).clamp_min(1)
            return SparseSkinning(points, joints, bones, (given * (1 - changes.sum(1, keepdim=True)) + changes).numpy())

        self.close, self.loose = map(refitted, REWEIGHTING)
        self.areas = probes.areas / probes.areas.sum()

    def __call__(self, tracked: Tracked, turns: Tensor) -> Displacement | None:
        """Return the offsets of a target whose bones have made these `turns` (T, K, 3, 3), or None."""
        source, target = self.source, self.target
        table, points = transform_table(tracked.turns, tracked.joints), tracked.points.permute(1, 2, 0)
        amounts = _ramp(self.areas @ self._misses(points, self.close(table))[1], *TELLING_SHARE)
        if not len(frames := amounts.nonzero()[:, 0]):
            return None
        misses, kept = self._misses(points[..., frames], self.loose(table[..., frames]))
        misses *= (kept * amounts[frames] * target.leg_length * target.surface.size / source.leg_length)[:, None]
        local = _turned(self.bound, (tracked.turns[frames] @ source.rotations).mT, misses)
        matched, moves = _matching(target, self.bound)(local), torch.zeros(len(turns), len(target.probes.areas), 3)
        moves[frames] = _turned(target, turns[frames] @ target.rotations, matched).permute(2, 0, 1)
        return Displacement(_spread(target), moves.numpy())

    def _misses(self, points: Tensor, skinned: Tensor) -> tuple[Tensor, Tensor]:
        """What skinning misses the probes by (P, 3, T), and how much of each miss is kept (P, T)."""
        x, y, z = (misses := points - skinned).unbind(1)
        sizes = (x * x).addcmul_(y, y).addcmul_(z, z).sqrt_().div_(self.source.leg_length)
        return misses, _ramp(sizes, *FAINT).mul_(_ramp(sizes, *WILD[::-1]))


@once
def _candidates(rig: Rig) -> tuple[np.ndarray, Tensor]:
    """The bones (P, C) that each probe follows most, or that are next to those, and its weights (P, C) on them."""
    near, weights = torch.from_numpy(rig.skeleton.neighbours).float(), rig.probes.weights
    bones = (weights + 0.1 * weights @ near).topk(min(CANDIDATES, len(near))).indices
    return bones.numpy(), normalize(weights.gather(1, bones), 1)


def _turned(rig: Rig, rotations: Tensor, vectors: Tensor) -> Tensor:
    """Vectors (P, 3, T) at a rig's probes, each under the blend of its bones' rotations (T, K, 3, 3)."""
    bones, weights = _candidates(rig)
    table = rotations.permute(1, 2, 3, 0).flatten(1, 2).contiguous()
    blends = SparseBlend(bones, weights.numpy())(table).unflatten(1, (3, 3))
    return rotate(blends.permute(3, 0, 1, 2), vectors.permute(2, 0, 1)).permute(1, 2, 0).contiguous()


@once
def _matching(target: Rig, source: Rig) -> SparseBlend:
    """From the source's probes to the target's."""
    # In so many dimensions, a tree is slower than comparing all pairs.
    theirs = _places(source)
    found = [torch.cdist(own, theirs).topk(NEIGHBOURS, largest=False) for own in _places(target).split(256)]
    distances, nearest = (torch.cat(each).numpy() for each in zip(*found, strict=True))
    weights = np.exp(-np.square(distances))
    return SparseBlend(nearest, weights / (weights.sum(1, keepdims=True) + 0.05))


@once
def _spread(rig: Rig) -> SparseBlend:
    """From a rig's probes to its vertices."""
    clusters, own = rig.surface.clusters, np.hstack([rig.probes.points, 0.1 * rig.probes.weights])
    distances, nearest = KDTree(own).query(np.hstack([clusters.centres, 0.1 * rig.weights[:, :-1]]), NEIGHBOURS)
    weights = np.square(1 - distances / (1.001 * distances[:, -1:] + 1e-9)).astype(np.float32)
    blend, near = clusters.interpolation, weight_matrix(nearest, weights / weights.sum(1, keepdims=True), len(own))
    blocks = (
        strongest_entries(blend[at : at + BLOCK] @ near, PROBES_PER_VERTEX) for at in range(0, blend.shape[0], BLOCK)
    )
    probes, shares = map(np.concatenate, zip(*blocks, strict=True))
    shares *= (blend @ ((1 - rig.weights[:, -1]) * rig.is_soft))[:, None]
    return SparseBlend(probes[clusters.twin], shares[clusters.twin])


def _places(rig: Rig) -> Tensor:
    """Each probe's place within its bones' boxes in the reference pose, its normal there, and its weights."""
    (points, normals), (centres, radii), weights = rig.reference_probes, rig.boxes, rig.probes.weights
    within = (points - weights @ (rig.reference_joints + centres)) / (weights @ radii).clamp_min(1e-3)
    return torch.cat([within, NORMAL_LENGTH * normals, BONE_LENGTH * weights], 1)


def _ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return (values - zero).div_(one - zero).clamp_(0, 1)
