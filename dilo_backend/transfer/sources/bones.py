"""Read a source's frames as the motion of its rig's bones."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.bones.skinning import SparseSkinning, transform_table
from dilo_backend.geometry.rotations import nearest_rotation, rotate, rotation_angle, rotation_between
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.sources.probes import bone_skins

# Rounds in which the probes that do not move with their bone, such as a cape's, lose their weight.
ROBUST_ROUNDS = 6
# Lengths are in leg lengths. A miss this small is no reason to doubt a probe.
NOISE = 0.002
# A bone is half trusted when its skin has this share of the area, and a finger when it has the second.
HALF_TRUST, HALF_TRUST_OF_DETAIL = 1.5e-4, 2e-5
# A joint is moved to where the clip shows it once its bones turn against each other by about this many radians.
TELLING_TURN = 0.12
# Radians. A standing leg keeps its aim if that is off by less: the network errs alike on the target, which cancels it.
STANCE_ERROR = 0.1
# A bone whose skin leaves the next joint behind by between these shares of its length is hidden, as under a robe.
LOOSE_SKIN = (0.15, 0.3)


@dataclass(frozen=True)
class Tracked:
    """T frames of a source, in its surface's space.

    Each bone has turned by `turns` (T, K, 3, 3) since its bind pose, and has taken its joint to `joints` (T, K, 3).
    `moments` (T, K, 3, 3) are the matrices of the Procrustes problems that gave the turns, scaled by how well
    each bone can be seen. `points` (T, P, 3) are the probes.
    """

    turns: Tensor
    joints: Tensor
    moments: Tensor
    points: Tensor


class Tracker:
    """Fits a rigid motion to each bone's skin, by weighted Procrustes.

    The frames of a `survey` (S, V, 3) show which probes really move with each bone, and where the joints really are.
    `rig` is the source's with those joints, and `trust` (K,) says from 0 to 1 how well each bone can be seen.
    """

    def __init__(self, rig: Rig, survey: np.ndarray) -> None:
        self.rig, self._skins, probes = rig, bone_skins(rig), rig.probes
        self._loose, seen = torch.zeros(len(rig.skeleton)), self._skins.read(survey)[0]
        areas = probes.areas @ probes.weights
        self.trust = areas**2 / (
            areas**2 + torch.where(torch.from_numpy(rig.skeleton.is_detail), HALF_TRUST_OF_DETAIL, HALF_TRUST) ** 2
        )
        self._weigh(self._skins.weights)
        for _ in range(ROBUST_ROUNDS):
            self._weigh(self._skins.weights * self._rigidity(self._fitted(seen)))
        self._place_joints(self._fitted(seen))

    def __call__(self, frames: np.ndarray) -> Tracked:
        """Track frames (T, V, 3). Each depends on no other, so clips may be cut anywhere."""
        tracked = self._with_joined_back(self._fitted(self._skins.read(frames)[0]))
        if not self._loose.any():
            return tracked
        rig, ends = self.rig, self.rig.skeleton.ends
        starts = self._moved(tracked, rig.skeleton.parents.clip(0), rig.joints)
        along = rotate(tracked.turns, rig.joints[ends] - rig.joints)
        swing = rotation_between(along, along.lerp(tracked.joints[:, ends] - starts, self._loose[:, None]))
        joints = tracked.joints.lerp(starts, self._loose[:, None])
        return Tracked(swing @ tracked.turns, joints, swing @ tracked.moments, tracked.points)

    def _with_joined_back(self, tracked: Tracked) -> Tracked:
        """Swing the bones of the back so that they lead to the chest. Their own skin is too blended to show that."""
        skeleton, joints = self.rig.skeleton, self.rig.joints
        if not len(middle := (back := skeleton.back)[:-1]):
            return tracked
        steps = rotate(tracked.turns[:, skeleton.parents[back]], joints[back] - joints[skeleton.parents[back]])
        gap = self.trust[back[-1]] * (tracked.joints[:, back[-1]] - tracked.joints[:, 0] - steps.sum(1))
        lengths = steps[:, 1:].norm(dim=2, keepdim=True)
        swing = rotation_between(steps[:, 1:], steps[:, 1:] + gap[:, None] * lengths / lengths.sum(1, keepdim=True))
        # The turns stay those of the skin, which would otherwise seem to have a residual.
        tracked.moments[:, middle] = swing @ tracked.moments[:, middle]
        return tracked

    def _weigh(self, weights: Tensor) -> None:
        """Prepare the sums that give all bones' centres and moments, for weights (E,) on the pairs of their skins."""
        skins, weights = self._skins, weights + 1e-20
        shares = (weights / skins.totals(weights)[skins.bones])[:, None]
        self._centres = skins.totals(shares * skins.points)
        arms = skins.points - self._centres[skins.bones]
        spreads = skins.totals(shares * arms.square()).sum(1, keepdim=True) + 1e-12
        self._factors = torch.cat([shares * arms / spreads[skins.bones], shares], 1).T.contiguous()

    def _fitted(self, points: Tensor) -> Tracked:
        # Without their mean, far frames round as little as near ones.
        middle = points.permute(1, 2, 0).mean(0).T[:, None]
        sums = self._skins.sums(points - middle, self._factors)
        moments, centres = sums[..., :3], sums[..., 3] + middle
        turns, joints = self._solved(moments, centres)
        # A pelvis's skin is all blended with the spine's and the legs', so their joints count as much as it does.
        children = self.rig.skeleton.parents == 0
        arms = self.rig.joints[children] - self.rig.joints[children].mean(0)
        moments[:, 0] += joints[:, children].mT @ arms / (arms.square().sum() + 1e-12)
        turns[:, :1], joints[:, :1] = self._solved(moments[:, :1], centres[:, :1])
        carried = joints[:, :1] + rotate(turns[:, :1], self.rig.joints[children] - self.rig.joints[0])
        # A breath moves the spine's skin, so only limbs help to say where the pelvis is.
        trust = (self.trust * torch.from_numpy(self.rig.skeleton.in_limb))[children, None]
        joints[:, 0] += (trust * (joints[:, children] - carried)).sum(1) / (1 + trust.sum())
        return Tracked(turns, joints, self.trust[:, None, None] * moments, points)

    def _solved(self, moments: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        """The turns and the joints of the first bones, given their moments and the centres of their skin."""
        turns = nearest_rotation(moments + 1e-7 * torch.eye(3))
        return turns, centres + rotate(turns, (self.rig.joints - self._centres)[: centres.shape[1]])

    def _rigidity(self, tracked: Tracked) -> Tensor:
        """How nearly (E,) each probe moves with its bone, beside that bone's other probes (Geman-McClure)."""
        skins, floor = self._skins, (NOISE * self.rig.leg_length) ** 2
        table, seen = transform_table(tracked.turns, tracked.joints), tracked.points.permute(1, 2, 0)

        def missed(probes: Tensor, skinning: SparseSkinning) -> Tensor:
            return (skinning(table) - seen.index_select(0, probes)).square().sum((1, 2)) / len(tracked.turns) + floor

        misses = missed(skins.probes, skins.carried)
        # A geometric mean, which outliers hardly raise.
        usual = (skins.totals(skins.weights * misses.log()) / skins.totals(skins.weights).clamp_min(1e-20)).exp()
        # A bone of the trunk would as soon move with the limbs beside it, so their probes are taken from it.
        rivalry = torch.zeros_like(misses)
        rivalry.index_add_(0, skins.rivalling, 1 / missed(skins.probes[skins.rivalling], skins.carried_by_rivals))
        return 1 / ((1 + misses / usual[skins.bones]) * (1 + misses * rivalry)).square()

    def _moved(self, tracked: Tracked, bones: np.ndarray, points: Tensor) -> Tensor:
        """Where (T, N, 3) some bones (N,) take a point (N, 3) each."""
        return tracked.joints[:, bones] + rotate(tracked.turns[:, bones], points - self.rig.joints[bones])

    def _place_joints(self, tracked: Tracked) -> None:
        """Move each joint of a limb towards the point that both of its bones move alike, in the least-squares sense."""
        rig, skeleton = self.rig, self.rig.skeleton
        parents, ends = skeleton.parents.clip(0), skeleton.ends
        gaps = tracked.joints - self._moved(tracked, parents, rig.joints)
        relative = tracked.turns - tracked.turns[:, parents]
        system = (relative.mT @ relative).mean(0) + TELLING_TURN**2 * torch.eye(3)
        shifts = -torch.linalg.solve(system, rotate(relative.mT, gaps).mean(0))
        left = (gaps + rotate(relative, shifts)).square().sum(2).mean(0).sqrt()

        aims = torch.from_numpy((skeleton.column("aim") != "") & ~skeleton.is_detail)
        lengths = (rig.joints[ends] - rig.joints).norm(dim=1).clamp_min(1e-6)
        lagging = left[ends].maximum(shifts[ends].norm(dim=1) / 2) / lengths
        hidden = ((lagging - LOOSE_SKIN[0]) / (LOOSE_SKIN[1] - LOOSE_SKIN[0])).clamp(0, 1).maximum(1 - self.trust)
        self._loose = (aims * self.trust[ends] * hidden).round(decimals=1)
        seen = self.trust * (1 - self._loose)
        sure = torch.from_numpy(skeleton.in_limb & ~skeleton.is_detail) * seen * seen[parents]
        joints = rig.joints + sure[:, None] * shifts
        rotations, on_legs = rig.reaimed(joints), torch.from_numpy(skeleton.subtrees[skeleton.limbs("leg")].any(0))
        kept = on_legs & (rotation_angle(rotations.mT @ rig.rotations) < STANCE_ERROR) & rig.is_standing
        self.rig = rig.with_bones(joints, torch.where(kept[:, None, None], rig.rotations, rotations))
        self.trust = self.trust.maximum(self._loose)
