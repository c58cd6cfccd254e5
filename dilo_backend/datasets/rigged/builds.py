"""New characters from a pool's: regions taken from several, at other proportions and with another posture."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from dilo_backend.datasets.rigged.chance import Chance
from dilo_backend.datasets.rigged.pool import Pool
from dilo_backend.geometry.rotations import rotate, vector_to_rotation
from dilo_backend.model.rigged.skeleton import Skeleton

MIXED_SHARE = 0.65
# Standard deviations of the logarithm of a scale, in the most restyled characters.
REGION_SPREAD, GIRTH_SPREAD, BONE_SPREAD, BULK_SPREAD = 0.27, 0.25, 0.13, 0.25
# Likewise for all limbs together, in size and in girth: stubby, spindly and top-heavy builds.
LIMB_SPREAD = 0.22
# The spreads are multiplied by a style between these, or by zero where it is negative.
STYLES = (-0.2, 1.45)
# The most, as a logarithm, that a donor's region is scaled to match the one that it replaces.
MAX_MATCH = 0.8
# How far a region is moved on its parent, as a share of its distance from the parent's joint.
ATTACHMENT_SPREAD = 0.2
# Radians by which a bone stands otherwise than its pose says: a slouch, a jutting head, turned-out toes.
POSTURE_SPREAD = 0.11
HEELS_SHARE, STEEPEST_HEEL = 0.08, 0.6
# The share of characters whose head is a stud, as on a mech, and the most that it keeps of its size.
HEADLESS_SHARE, STUD = 0.05, 0.5
# The share whose shoulders are so far out that their arms hang beside the trunk, however broad that is.
OUTBOARD_SHARE = 0.2
# The waves that swell a skin: how many, their radians per height, and the height of each as a share of the girth.
WAVES, WAVE_NUMBER, SWELLING = 4, 22.0, 0.2


@dataclass(frozen=True)
class Builds:
    """B characters in the reference pose.

    Bone k is that of the pool's character `donors[:, k]`, under the matrix `linear[:, k]`, at `joints[:, k]`.
    `centres`, `radii` and `areas` are as in the pool, after scaling. `style` (B, 1, 1) is how far each is restyled.
    """

    donors: Tensor
    linear: Tensor
    cofactors: Tensor
    joints: Tensor
    centres: Tensor
    radii: Tensor
    areas: Tensor
    style: Tensor


class Builder(Chance):
    regions: Tensor
    members: Tensor
    lefts: Tensor
    parents: Tensor
    subtrees: Tensor
    along: Tensor
    mirror: Tensor
    attached: Tensor
    posture_axes: Tensor
    heel_axes: Tensor
    bone_numbers: Tensor
    leg_roots: Tensor
    legs: Tensor
    in_limb: Tensor
    in_trunk: Tensor
    arm_roots: Tensor

    def __init__(self, pool: Pool, skeleton: Skeleton) -> None:
        super().__init__()
        self.pool, self.variety = pool, skeleton.variety
        middle = skeleton.twins == np.arange(len(skeleton))
        self.table("regions", skeleton.regions)
        self.table("members", one_hot(self.regions).float())
        self.table("lefts", skeleton.lefts)
        self.table("parents", skeleton.parents.clip(0))
        self.table("subtrees", skeleton.subtrees.astype(float))
        self.table("along", np.eye(3)[np.abs(skeleton.directions).argmax(1)])
        # Mirrors a shift of a left bone for the right one, and keeps the middle ones in the middle.
        self.table(
            "mirror", np.where(middle[:, None], (0.0, 1, 1), np.where(skeleton.is_right[:, None], (-1, 1, 1), 1))
        )
        self.table("attached", (skeleton.regions != skeleton.regions[skeleton.parents.clip(0)]) & ~skeleton.in_foot)
        self.attached &= torch.from_numpy(~skeleton.in_hand)
        sides = np.where(skeleton.is_right, -1, 1)[:, None]
        aimed = (skeleton.column("aim") != "") | skeleton.subtrees[skeleton.limbs("arm")].any(0)
        axes = np.where(middle[:, None], (1, 0, 0), np.where(skeleton.in_foot[:, None], (0.2, 0, 1.5), (1, 0.6, 0.5)))
        self.table("posture_axes", axes * np.hstack([sides**0, sides, sides]) * ~aimed[:, None])
        self.table("heel_axes", np.outer(skeleton.column("foot"), (1.0, 0, 0)))
        self.table("leg_roots", skeleton.limbs("leg"))
        self.table("legs", skeleton.subtrees[skeleton.limbs("leg")].astype(float))
        self.table("in_limb", skeleton.in_limb)
        self.table("in_trunk", skeleton.in_trunk)
        self.table("arm_roots", skeleton.limbs("arm"))
        self.table("bone_numbers", np.arange(len(skeleton)))

    def forward(self, count: int, others: Tensor | None = None) -> Builds:
        """Return `count` builds. Those that `others` (count,) marks are made of one of the pool's `others` alone."""
        pool, region_count = self.pool, self.members.shape[1]
        chosen = self.draw(pool.odds.expand(count, -1), region_count + 1)
        base, mixed = chosen[:, :1], self.sometimes(MIXED_SHARE, count, 1) & self.sometimes(0.6, count, region_count)
        if others is not None:
            other = len(pool.odds) + (self.uniform(count, 1) * pool.other_count).long()
            base, mixed = torch.where(others[:, None], other, base), mixed & ~others[:, None]
        donors = torch.where(mixed, chosen[:, 1:], base)[:, self.regions]
        own = donors, self.bone_numbers
        style = self.variety * (STYLES[0] + (STYLES[1] - STYLES[0]) * self.uniform(count, 1, 1)).clamp_min(0)
        scales = self._scales(pool.areas[own], pool.areas[base[:, 0]], style)

        angles = style * POSTURE_SPREAD * self._symmetric(count, 3) * self.posture_axes
        heels = self.sometimes(HEELS_SHARE, count, 1, 1) * self.uniform(count, 1, 1) * STEEPEST_HEEL
        posture = vector_to_rotation(angles + heels * self.heel_axes)
        shifts = style * ATTACHMENT_SPREAD * self.attached[:, None] * self._symmetric(count, 3) * self.mirror
        above = donors[:, self.parents]
        offsets = pool.joints[above, self.bone_numbers] - pool.joints[above, self.parents]

        def assembled(scales: Tensor) -> tuple[Tensor, Tensor]:
            linear = posture * scales[..., None, :]
            scaled = rotate(linear[:, self.parents], offsets)
            return linear, self.subtrees.T @ (scaled + shifts * scaled.norm(dim=2, keepdim=True))

        scales = scales * self._levelling(assembled(scales)[1], scales * (pool.centres[own] - pool.radii[own]))
        linear, joints = assembled(scales)
        joints = joints + self._outboard(joints, scales * pool.radii[own])
        growth = scales.prod(2, keepdim=True)
        return Builds(
            donors,
            linear,
            posture * (growth ** (1 / 3) / scales)[..., None, :],
            joints,
            rotate(linear, pool.centres[own]),
            scales * pool.radii[own],
            pool.areas[own] * (growth / scales).mean(2),
            style,
        )

    def swollen(self, points: Tensor, normals: Tensor, girths: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        """Return points and normals (B, N, 3) moved in and out by symmetric waves, in step with `girths` (B, N, 1).

        This gives cuffs, tapers and paunches, and keeps a network from knowing the pool's surfaces by heart.
        """
        count, sides = len(points), pad(points[..., :1].sign(), (0, 2), value=1.0)
        waves = WAVE_NUMBER * self.normal(count, 3, WAVES) * self.uniform(count, 1, WAVES)
        phases = (points * sides) @ waves + 2 * torch.pi * self.uniform(count, 1, WAVES)
        heights = girths * SWELLING * style * self.uniform(count, 1, 1)
        slopes = heights * sides * (phases.cos() @ waves.mT)
        slopes = slopes - normals * (slopes * normals).sum(2, keepdim=True)
        return points + normals * heights * phases.sin().sum(2, keepdim=True), normalize(normals - slopes, dim=2)

    def _scales(self, areas: Tensor, base_areas: Tensor, style: Tensor) -> Tensor:
        """Each bone's scale (B, K, 3). A donor's region is between its own size and that of the one it replaces."""
        count, region_count = len(areas), self.members.shape[1]
        ratio = ((base_areas @ self.members + 1e-3) / (areas @ self.members + 1e-3)).log() / 2
        shares = 1 - self.variety * self.uniform(count, region_count)
        matched = (ratio.clamp(-MAX_MATCH, MAX_MATCH) * shares)[:, self.regions, None]
        size, girth = self.normal(2, count, region_count, 1)[:, :, self.regions]
        limb_size, limb_girth = LIMB_SPREAD * self.normal(2, count, 1, 1) * self.in_limb[:, None]
        across = GIRTH_SPREAD * girth + BULK_SPREAD * self.normal(count, 1, 1) + limb_girth
        shape = REGION_SPREAD * size + limb_size + across * (1 - self.along) + BONE_SPREAD * self._symmetric(count, 3)
        stud = self.sometimes(self.variety**2 * HEADLESS_SHARE, count, 1, 1) & ~(self.in_limb | self.in_trunk)[:, None]
        return (matched + style * shape).exp() * torch.where(stud, STUD * (0.2 + 0.8 * self.uniform(count, 1, 1)), 1)

    def _outboard(self, joints: Tensor, radii: Tensor) -> Tensor:
        """The shifts (B, K, 3) that move some characters' arms out, given the half sizes of the bones' boxes."""
        count, across = len(joints), joints[:, self.arm_roots, 0]
        half_width = (radii[..., 0] * self.in_trunk).amax(1, keepdim=True)
        wanted = half_width + radii[:, self.arm_roots].amin(2) * (0.3 + self.uniform(count, 1))
        shifts = self.sometimes(OUTBOARD_SHARE, count, 1) * (wanted - across.abs()).clamp_min(0) * across.sign()
        return pad((shifts @ self.subtrees[self.arm_roots])[..., None], (0, 2))

    def _levelling(self, joints: Tensor, corners: Tensor) -> Tensor:
        """The scales (B, K, 3) that bring all legs down to one floor, given the low corners of the bones' boxes."""
        soles = torch.where(self.legs > 0, (joints + corners)[:, None, :, 2], 1e3).amin(2)
        tops = joints[:, self.leg_roots, 2]
        factors = ((tops - soles.mean(1, keepdim=True)) / (tops - soles).clamp_min(1e-3)).clamp(0.4, 2.5)
        return pad((factors.log() @ self.legs)[..., None], (2, 0)).exp()

    def _symmetric(self, count: int, width: int) -> Tensor:
        return self.normal(count, len(self.lefts), width)[:, self.lefts]
