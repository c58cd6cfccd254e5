"""Carry what bones cannot express, such as a breath or a bulging muscle, from the source's skin to the target's."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree
from torch import Tensor

from dilo_backend.geometry.bones.skinning import bone_matrices, linear_blend_skinning, weight_matrix
from dilo_backend.geometry.rotations import rotate
from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.sources.bones import Tracked

# The bones that a probe's weights are fitted among, and the miss, in leg lengths, that a change of one is worth.
# The close fit says whether there is a residual at all; the loose one, which explains less of it away, what it is.
CANDIDATES, REWEIGHTING, MAX_CHANGE = 6, (0.004, 0.04), 1.0
# In leg lengths. Less is the error of the bones' fit; more is a cape or a weapon that moves by itself.
FAINT, WILD = (0.004, 0.012), (0.12, 0.2)
# The residual is carried in frames where between these shares of the skin have one.
TELLING_SHARE = (0.025, 0.045)
NEIGHBOURS = 6
# When skins are matched, what a normal and a bone's weight count for beside a place within the bone's box.
NORMAL_LENGTH, BONE_LENGTH = 0.5, 2.0


class SkinResidual:
    """The source's probes, less where skinning puts them, are laid on the like places of the target's bones."""

    def __init__(self, source: Rig, survey: Tracked, target: Rig) -> None:
        self.source, self.target, probes = source, target, source.probes
        near = torch.from_numpy(source.skeleton.neighbours).float()
        bones = (probes.weights + 0.1 * probes.weights @ near).topk(min(CANDIDATES, len(near))).indices
        # The source's own weights differ from the network's, which is no residual: they are refitted to the survey.
        skinned = self._skinned(survey, probes.weights)
        choices = survey.joints[:, bones] + rotate(
            survey.turns[:, bones], probes.points[:, None] - source.joints[bones]
        )
        effects = (choices - skinned[:, :, None]).permute(1, 2, 0, 3).flatten(2)
        misses = (survey.points - skinned).transpose(0, 1).flatten(1)

        def refitted(worth: float) -> Tensor:
            ridge = len(skinned) * (worth * source.leg_length) ** 2 * torch.eye(bones.shape[1])
            changes = torch.linalg.solve(effects @ effects.mT + ridge, effects @ misses[..., None])[..., 0]
            # No skin has weights far outside 0 to 1, by which bones that hardly move could explain anything.
            changes /= (changes.abs().sum(1, keepdim=True) / MAX_CHANGE).clamp_min(1)
            return (probes.weights * (1 - changes.sum(1, keepdim=True))).scatter_add(1, bones, changes)

        self.closest, self.weights = map(refitted, REWEIGHTING)
        self.areas = probes.areas / probes.areas.sum()

    def __call__(self, tracked: Tracked, turns: Tensor) -> np.ndarray | None:
        """Return the offsets (T, W, 3) of a target whose bones have made these `turns` (T, K, 3, 3), or None."""
        source, target = self.source, self.target
        amounts = _ramp(self._misses(tracked, self.closest)[1] @ self.areas, *TELLING_SHARE)
        if not amounts.any():
            return None
        misses, kept = self._misses(tracked, self.weights)
        backs = _blended(source.probes.weights, tracked.turns @ source.rotations).mT
        matched, spread = self._matrices
        moves = matched(rotate(backs, misses * (amounts[:, None] * kept)[..., None]))
        moves = rotate(_blended(target.probes.weights, turns @ target.rotations), moves)
        return spread(moves * target.leg_length * target.surface.size).contiguous().numpy()

    def _misses(self, tracked: Tracked, weights: Tensor) -> tuple[Tensor, Tensor]:
        """What skinning misses the probes by (T, P, 3), in leg lengths, and how much of each is kept (T, P)."""
        misses = (tracked.points - self._skinned(tracked, weights)) / self.source.leg_length
        sizes = misses.norm(dim=2)
        return misses, _ramp(sizes, *FAINT) * (1 - _ramp(sizes, *WILD))

    def _skinned(self, tracked: Tracked, weights: Tensor) -> Tensor:
        matrices = bone_matrices(tracked.turns, self.source.joints, tracked.joints)
        return linear_blend_skinning(self.source.probes.points, weights, matrices)

    @cached_property
    def _matrices(self) -> tuple[SparseProduct, SparseProduct]:
        """From the source's probes to the target's, and from those to the target's vertices."""
        source, target = self.source, self.target
        distances, nearest = KDTree(_places(source)).query(_places(target), NEIGHBOURS)
        weights = np.exp(-np.square(distances))
        matched = weight_matrix(nearest, weights / (weights.sum(1, keepdims=True) + 0.05), len(source.probes.areas))

        clusters = target.surface.clusters
        own = np.hstack([target.probes.points, 0.1 * target.probes.weights])
        distances, nearest = KDTree(own).query(np.hstack([clusters.centres, 0.1 * target.weights[:, :-1]]), NEIGHBOURS)
        weights = np.square(1 - distances / (1.001 * distances[:, -1:] + 1e-9))
        weights *= (1 - target.weights[:, -1:]) * target.is_soft[:, None] / weights.sum(1, keepdims=True)
        spread = sparse.csr_array(clusters.interpolation @ weight_matrix(nearest, weights, len(own)))[clusters.twin]
        return SparseProduct(matched, torch.device("cpu")), SparseProduct(spread, torch.device("cpu"))


def _places(rig: Rig) -> np.ndarray:
    """Each probe's place within its bones' boxes in the reference pose, its normal there, and its weights."""
    (points, normals), (centres, radii), weights = rig.reference_probes, rig.boxes, rig.probes.weights
    within = (points - weights @ (rig.reference_joints + centres)) / (weights @ radii).clamp_min(1e-3)
    return torch.cat([within, NORMAL_LENGTH * normals, BONE_LENGTH * weights], 1).numpy()


def _blended(weights: Tensor, rotations: Tensor) -> Tensor:
    return (weights @ rotations.flatten(2)).unflatten(2, (3, 3))


def _ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return ((values - zero) / (one - zero)).clamp(0, 1)
