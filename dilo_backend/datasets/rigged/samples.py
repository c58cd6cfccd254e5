"""Point clouds of ever new characters, with all that a binding network should say about them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dilo_backend.datasets.rigged.builds import Builder, Builds
from dilo_backend.datasets.rigged.chance import Chance, pick
from dilo_backend.datasets.rigged.pool import Pool
from dilo_backend.datasets.rigged.poses import Poser
from dilo_backend.datasets.rigged.primitives import Outfitter, Primitives
from dilo_backend.datasets.rigged.store import RiggedSet
from dilo_backend.geometry.axes import QUARTER_TURNS
from dilo_backend.geometry.bones.skinning import posed_joints
from dilo_backend.geometry.rotations import axes_to_rotation, compose, nearest_rotation, rotate, vector_to_rotation
from dilo_backend.model.rigged.binding_network import BALANCE, CLOSE_UP, CLOSE_UP_REACH, ROUGH, View, normalisation

STANDING_SHARE = 0.38
# The shares of samples that are a mesh of another kind, a character with no limbs, and a heap of shapes.
IMPOSTOR_SHARES = (0.055, 0.025, 0.01)
MISSING_LIMB_SHARE, MISSING_OPTIONAL_SHARE = 0.012, 0.15
# The share of characters whose parts float apart, with no skin on some bones between.
DISJOINTED_SHARE = 0.05
# A bone of a limb, and another, is such a gap by a chance of up to these. Over one, hands and feet float alone.
GAP_ODDS = (1.8, 0.4)
# Points are drawn this many times over, and those inside the character are the first to go.
SURPLUS = 1.4
# Radians by which a view misses the character's front, and the close-up that of its bone.
VIEW_SPREAD, CLOSE_UP_SPREAD = 0.11, 0.25
# The share of rough views, and of the others, that are taken from anywhere, and that of views from right behind.
ANY_VIEW_SHARES, BACK_VIEW_SHARE = (0.45, 0.02), 0.12
# A view is from the front within 30 degrees, where the trace of its rotation is this.
FRONT_TRACE = 2.73
# The weight of a joint that no artist placed.
ESTIMATED = 0.25


@dataclass(frozen=True)
class Batch:
    """B clouds of N points with normals, and their labels, all in the view's space.

    `bones` and `weights` (B, N, 4) are the skin weights, where bone K is scenery. `importance` (B, K) weighs the
    labels `joints` (B, K, 3) and `rotations` (B, K, 3, 3). `flags` (B, 3) are as the network gives them.
    """

    points: Tensor
    normals: Tensor
    bones: Tensor
    weights: Tensor
    joints: Tensor
    rotations: Tensor
    importance: Tensor
    flags: Tensor


class Sampler(Chance):
    parents: Tensor
    subtrees: Tensor
    twins: Tensor
    trunk: Tensor
    limbs: Tensor
    limb_odds: Tensor
    in_limb: Tensor
    gap_odds: Tensor
    is_detail: Tensor
    near_close_up: Tensor
    in_close_up: Tensor
    occluding: Tensor
    mirror: Tensor
    about_turn: Tensor
    quarter_turns: Tensor
    impostor_shares: Tensor

    def __init__(self, rigged: RiggedSet) -> None:
        super().__init__()
        skeleton, self.pool = rigged.skeleton, Pool(rigged)
        self.build, self.pose, self.outfit = Builder(self.pool, skeleton), Poser(skeleton), Outfitter(skeleton)
        self.close_up = skeleton.index(skeleton.close_up)
        self.table("parents", skeleton.parents.clip(0))
        self.table("subtrees", skeleton.subtrees.astype(float))
        self.table("twins", [*skeleton.twins, len(skeleton)])
        self.table("trunk", skeleton.trunk_bones)
        optional = np.flatnonzero(skeleton.column("optional"))
        self.table("limbs", skeleton.subtrees[[*skeleton.limbs(), *optional]].astype(float))
        self.table("limb_odds", [MISSING_LIMB_SHARE] * len(skeleton.limbs()) + [MISSING_OPTIONAL_SHARE] * len(optional))
        self.table("in_limb", skeleton.in_limb)
        is_end = (skeleton.ends < 0) | skeleton.in_foot | skeleton.is_detail
        self.table("gap_odds", np.where(skeleton.in_limb, *GAP_ODDS) * ~is_end)
        self.table("is_detail", skeleton.is_detail)
        self.table("in_close_up", skeleton.subtrees[self.close_up])
        self.table("near_close_up", [*skeleton.subtrees[skeleton.parents[self.close_up]], False])
        shapes = len(skeleton) + 2 * len(skeleton.props)
        self.table(
            "occluding", np.flatnonzero(np.pad(~skeleton.is_detail, (0, shapes - len(skeleton)), constant_values=1))
        )
        self.table("quarter_turns", QUARTER_TURNS)
        self.table("impostor_shares", np.array(IMPOSTOR_SHARES)[:, None])
        self.table("mirror", [-1.0, 1, 1])
        self.table("about_turn", np.diag([-1.0, -1, 1]))

    @torch.no_grad()
    def forward(self, view: View, count: int, size: int) -> Batch:
        """Return `count` clouds of `size` points."""
        other, limbless, heap = self.sometimes(0 if view is CLOSE_UP else self.impostor_shares, 3, count)
        other = other & (self.pool.other_count > 0)
        builds = self.build(count, other)
        standing = self.sometimes(STANDING_SHARE, count) | other
        rotations = self.pose(standing, self.pool.modelled[builds.donors, self.build.bone_numbers])
        joints = posed_joints(builds.joints, rotations, self.parents, self.subtrees)
        joints = joints + (heap & ~other)[:, None, None] * self.normal(*joints.shape) * joints.std(
            1, keepdim=True
        ).amax(2, True)
        shapes, replaced = self.outfit(builds)
        areas, present = self._areas(builds, shapes, replaced, limbless & ~other, other)

        cloud, slots = self._cloud(builds, shapes, rotations, joints, self._odds(view, areas, shapes), size)
        hidden = self._is_hidden(cloud.points, slots, builds, shapes, areas, rotations, joints)
        known = torch.where(self.pool.known[builds.donors, self.build.bone_numbers], 1.0, ESTIMATED)
        scores = self.uniform(*hidden.shape) + hidden * 1.5 * self.uniform(count, 1)
        if view is CLOSE_UP:
            scores = scores + 3 * self._is_beyond_close_up(cloud, joints)
            facing = rotations[:, self.close_up]
            importance = present * known * self.in_close_up
        else:
            facing = nearest_rotation(rotations[:, self.trunk].sum(1))
            importance = present * known * ~self.is_detail
        # The order is shuffled again, since the network takes its tokens and its queries from the front.
        kept = pick(scores.topk(size, largest=False, sorted=False).indices, self.uniform(count, size).argsort(1))
        miss = self._miss(view, other | limbless | heap)
        is_real = ~(other | limbless | heap)
        flags = torch.stack([is_real, miss.diagonal(dim1=1, dim2=2).sum(1) > FRONT_TRACE, standing], 1).float()
        points, normals, bones, weights = (
            pick(each, kept) for each in (cloud.points, cloud.normals, cloud.bones, cloud.weights)
        )
        batch = self._viewed(
            Batch(points, normals, bones, weights, joints, rotations, importance, flags), compose(facing, miss)
        )
        return batch if view is CLOSE_UP else self._sometimes_mirrored(batch)

    def _areas(
        self, builds: Builds, shapes: Primitives, replaced: Tensor, limbless: Tensor, other: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The area (B, K + Q) of each bone's own skin and then of each shape, and which bones (B, K) have any."""
        count, bones = builds.areas.shape
        lost = self.sometimes(self.limb_odds, count, len(self.limbs)).float() @ self.limbs > 0
        # From a bust down to a head or a single shape.
        spared = ~self.in_limb & (
            torch.arange(bones, device=lost.device) >= (~self.in_limb).sum() * self.uniform(count, 1) / 2
        )
        spared = spared & (
            self.sometimes(0.6, count, 1) | (builds.areas == (builds.areas * spared).amax(1, keepdim=True))
        )
        lost = torch.where(limbless[:, None], ~spared, lost)
        replaced = (
            replaced | (replaced[:, self.close_up, None] & self.is_detail) if self.close_up >= 0 else replaced
        ) & ~other[:, None]
        gaps = self.sometimes(self.gap_odds * self.uniform(count, 1), count, bones)[:, self.build.lefts]
        lost = lost | (gaps & self.sometimes(DISJOINTED_SHARE, count, 1) & ~(other | limbless)[:, None])
        skin = builds.areas * ~(lost | replaced)
        worn = shapes.areas * ~pick(pad(lost, (0, 1)), shapes.bones) * ~other[:, None]
        present = (skin + worn[:, :bones]) @ self.subtrees.T > 0
        return torch.cat([skin, worn], 1), present

    def _odds(self, view: View, areas: Tensor, shapes: Primitives) -> Tensor:
        """The chance (B, K + Q) of each skin and shape: by its area, evened out between the bones to some degree."""
        bones = torch.cat([self.build.bone_numbers.expand(len(areas), -1), shapes.bones], 1)
        if view is CLOSE_UP:
            # Most of a forearm, and of a weapon, lies beyond the close-up.
            own = (areas * pad(self.in_close_up, (0, areas.shape[1] - len(self.in_close_up)))).sum(1, keepdim=True)
            own = own + areas[:, len(self.in_close_up) + self.close_up, None]
            return (areas * self.near_close_up[bones]).minimum(0.7 * own) + 1e-12 * (bones == self.close_up)
        groups = torch.where(pad(self.is_detail, (0, 1))[bones], self.close_up, bones)
        totals = areas.new_zeros(len(areas), len(self.twins)).scatter_add(1, groups, areas).gather(1, groups)
        totals = totals.maximum(0.005 * areas.sum(1, keepdim=True))
        balance = (1.6 * self.uniform(len(areas), 1) - 0.4).clamp_min(0) * BALANCE
        return areas * (totals + 1e-9) ** -balance + 1e-12 * (bones == 0)

    def _cloud(
        self, builds: Builds, shapes: Primitives, rotations: Tensor, joints: Tensor, odds: Tensor, points: int
    ) -> tuple[Batch, Tensor]:
        """Posed points with their normals and skin weights, and the skin or shape (B, N) that each lies on."""
        pool, count = self.pool, joints.shape[1]
        slots = self.draw(odds, round(SURPLUS * points))
        on_skin, bone, shape = (slots < count)[..., None], slots.clamp_max(count - 1), (slots - count).clamp_min(0)
        donor = builds.donors.gather(1, bone)
        rows = pool.starts[donor, bone] + (self.uniform(*slots.shape) * pool.counts[donor, bone]).long()
        rows = rows.clamp_max(len(pool.points) - 1)
        skin_bones = pool.bones[rows]
        girths = (pool.weights[rows] * pool.radii.amin(2)[donor[..., None], skin_bones]).sum(2, keepdim=True)
        skin, skin_normals = self.build.swollen(pool.points[rows], pool.normals[rows], girths, builds.style)
        from_joints = skin[:, :, None] - pool.joints[donor[..., None], skin_bones]
        skin = rotate(pick(builds.linear, skin_bones), from_joints)
        skin_normals = rotate(pick(builds.cofactors, skin_bones), skin_normals[:, :, None])

        spots, spot_normals, heights = self.outfit.points(shapes, shape)
        host, draped = pick(shapes.bones, shape), pick(shapes.draped, shape)
        drape, leftward = pick(shapes.drape, shape) * (1 - heights) / 2, (20 * spots[..., 0]).sigmoid()
        shape_bones = torch.stack([host, draped, self.twins[draped], host], 2)
        shape_weights = torch.stack([1 - drape, drape * leftward, drape * (1 - leftward), 0 * drape], 2)
        straight = pad(builds.joints, (0, 0, 0, 1))
        spots = (spots + pick(straight, host))[:, :, None] - pick(straight, shape_bones)

        bones = torch.where(on_skin, skin_bones, shape_bones)
        weights = torch.where(on_skin, pool.weights[rows], shape_weights)
        turns = pick(torch.cat([rotations, torch.eye(3, device=joints.device).expand(len(joints), 1, 3, 3)], 1), bones)
        moved = rotate(turns, torch.where(on_skin[..., None], skin, spots)) + pick(pad(joints, (0, 0, 0, 1)), bones)
        turned = rotate(turns, torch.where(on_skin[..., None], skin_normals, spot_normals[:, :, None]))
        positions, normals = ((weights[..., None] * each).sum(2) for each in (moved, turned))
        is_scenery = bones[..., 0] == count
        floor = torch.where(is_scenery, 1e3, positions[..., 2]).amin(1, keepdim=True).clamp_max(1)
        positions = positions + pad((is_scenery * floor)[..., None], (2, 0))
        return Batch(positions, normalize(normals, dim=2), bones, weights, joints, rotations, odds, odds), slots

    def _is_hidden(
        self,
        points: Tensor,
        slots: Tensor,
        builds: Builds,
        shapes: Primitives,
        areas: Tensor,
        rotations: Tensor,
        joints: Tensor,
    ) -> Tensor:
        """Marks the points (B, N) that lie inside another shape, or inside the ellipsoid in another bone's box."""
        count, which = joints.shape[1], self.occluding
        bones, is_on = shapes.bones[:, which], areas[:, count + which] > 0
        is_skin = ~is_on & (which < count) & (areas[:, which.clamp_max(count - 1)] > 0)
        centres = torch.where(is_skin[..., None], pick(builds.centres, bones), shapes.centres[:, which])
        radii = torch.where(is_skin[..., None], 0.85 * pick(builds.radii, bones), shapes.radii[:, which])
        axes = torch.where(is_skin[..., None, None], torch.eye(3, device=points.device), shapes.axes[:, which])
        turns = pick(rotations, bones)
        inward = compose(turns, axes) / radii.clamp_min(1e-4)[..., None, :]
        middles = rotate(inward.mT, rotate(turns, centres) + pick(joints, bones))
        local = (points @ inward.transpose(1, 2).flatten(2)).unflatten(2, (-1, 3)) - middles[:, None]
        inside = (local.square().sum(3) < 1) & (is_on | is_skin)[:, None]
        return (inside & (slots[..., None] != which + count * is_on[:, None])).any(2)

    def _is_beyond_close_up(self, cloud: Batch, joints: Tensor) -> Tensor:
        """As `close_up_ball` finds it, but for a random misjudgement of its centre and size."""
        inside = (cloud.weights * pad(self.in_close_up, (0, 1))[cloud.bones]).sum(2, keepdim=True) + 1e-9
        centre = (inside * cloud.points).sum(1, keepdim=True) / inside.sum(1, keepdim=True)
        spread = ((inside * (cloud.points - centre).square()).sum((1, 2), True) / inside.sum(1, keepdim=True)).sqrt()
        centre = centre + 0.2 * spread * self.normal(len(joints), 1, 3)
        reach = CLOSE_UP_REACH * spread * (0.15 * self.normal(len(joints), 1, 1)).exp()
        return (cloud.points - centre).norm(dim=2) > reach[..., 0]

    def _miss(self, view: View, impostors: Tensor) -> Tensor:
        """The rotations (B, 3, 3) by which the views miss the front."""
        count = len(impostors)
        if view is CLOSE_UP:
            return vector_to_rotation(CLOSE_UP_SPREAD * self.normal(count, 3))
        near = vector_to_rotation(VIEW_SPREAD * self.normal(count, 3) * 2 * self.uniform(count, 1))
        near = torch.where(self.sometimes(BACK_VIEW_SHARE, count, 1, 1), compose(self.about_turn, near), near)
        # The search for a front tries an impostor every way, and a dog looks most like a person on its hind legs.
        turned = self.quarter_turns[(self.uniform(count) * len(self.quarter_turns)).long()]
        near = torch.where(impostors[:, None, None], compose(turned, near), near)
        anywhere = self.sometimes(ANY_VIEW_SHARES[view is not ROUGH], count, 1, 1)
        return torch.where(anywhere, axes_to_rotation(self.normal(count, 2, 3)), near)

    def _viewed(self, batch: Batch, axes: Tensor) -> Batch:
        """The batch seen along `axes` (B, 3, 3) and normalised, with the flaws of a real mesh's samples."""
        count, size, _ = batch.points.shape
        points = batch.points @ axes
        centre, radius = normalisation(points)
        flaws = self.uniform(count, 1, 1).square()
        signs = 1 - 2 * self.sometimes(0.12 * flaws.square(), count, size, 1)
        return replace(
            batch,
            points=(points - centre) / radius + 0.003 * flaws * self.normal(count, size, 3),
            normals=normalize(signs * (batch.normals @ axes) + 0.25 * flaws * self.normal(count, size, 3), dim=2),
            joints=(batch.joints @ axes - centre) / radius,
            rotations=compose(axes.mT[:, None], batch.rotations),
        )

    def _sometimes_mirrored(self, batch: Batch) -> Batch:
        flip, twins = self.sometimes(0.5, len(batch.points), 1, 1), self.twins[:-1]
        signs = torch.where(flip, self.mirror, 1)
        rotations = batch.rotations[:, twins] * self.mirror * self.mirror[:, None]
        return replace(
            batch,
            points=batch.points * signs,
            normals=batch.normals * signs,
            bones=torch.where(flip, self.twins[batch.bones], batch.bones),
            joints=torch.where(flip, batch.joints[:, twins] * self.mirror, batch.joints),
            rotations=torch.where(flip[..., None], rotations, batch.rotations),
            importance=torch.where(flip[:, 0], batch.importance[:, twins], batch.importance),
        )
