"""Superquadrics that stand in for a character's flesh, for what it wears and carries, and for what it stands on."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from dilo_backend.datasets.rigged.builds import Builds
from dilo_backend.datasets.rigged.chance import Chance, pick
from dilo_backend.geometry.rotations import compose, rotate, vector_to_rotation
from dilo_backend.model.rigged.skeleton import Prop, Skeleton

# The shares of characters that are all primitives, like robots and block figures, and that are partly so.
BUILT_SHARE, PARTLY_BUILT_SHARE = 0.22, 0.25
# The share whose trunk and limbs are each of one cross-section, and the share of those that are made of boxes.
STRAIGHT_SHARE, BOXES_SHARE = 0.35, 0.6
# The share of built hands that have fingers.
FINGERS_SHARE = 0.6
FLESH_SPREAD = 0.22
BARE_SHARE = 0.3
SCENERY = Prop(bones=(), chance=0.05, at=((0, 0, 0), (0, 0, 0)), size=((0.12, 0.12, 0.003), (0.7, 0.7, 0.12)))
# From a ball's or a cylinder's cross-section to a bevelled box's; and a sharp box's.
ROUNDEST, SQUAREST, BOX = 1.7, 14.0, 30.0
# The step, on the unit cube, by which normals are differenced.
NUDGE = 0.02


@dataclass(frozen=True)
class Primitives:
    """Q shapes on each of B characters, each in the reference pose about the joint of its bone (B, Q).

    The first K are the bones' flesh, and the last is scenery, whose bone is K. A shape has `radii` (B, Q, 3) along the
    columns of `axes` (B, Q, 3, 3). `form` (B, Q, 5) has the exponents across and along its Z, a taper and two bends.
    Its lower end follows the bone `draped` (B, Q) and its twin, by the share `drape`. `areas` are zero where it is off.
    """

    bones: Tensor
    centres: Tensor
    axes: Tensor
    radii: Tensor
    form: Tensor
    draped: Tensor
    drape: Tensor
    areas: Tensor


class Outfitter(Chance):
    lefts: Tensor
    regions: Tensor
    flesh_axes: Tensor
    flesh_order: Tensor
    in_line: Tensor
    flip: Tensor
    is_detail: Tensor
    twins: Tensor
    hosts: Tensor
    chances: Tensor
    pairs: Tensor
    at: Tensor
    sizes: Tensor
    by_figure: Tensor
    reaches: Tensor
    turns: Tensor
    drapes: Tensor
    sides: Tensor
    scenery_size: Tensor

    def __init__(self, skeleton: Skeleton) -> None:
        super().__init__()
        props = list(skeleton.props.values())
        self.region_count = int(skeleton.regions.max()) + 1
        self.built_share, self.partly_built_share = skeleton.variety**2 * np.array([BUILT_SHARE, PARTLY_BUILT_SHARE])
        self.table("lefts", skeleton.lefts)
        self.table("regions", skeleton.regions)
        self.table("twins", skeleton.twins)
        self.table("is_detail", skeleton.is_detail)
        order = (np.abs(skeleton.directions).argmax(1)[:, None] + (1, 2, 0)) % 3
        self.table("flesh_order", order)
        limbs = skeleton.subtrees[skeleton.limbs()]
        lines = np.stack([np.where(limbs.any(0), -1 - limbs.argmax(0), skeleton.regions), order[:, 2]], 1)
        self.table("in_line", ((lines[:, None] == lines).all(2) & ~skeleton.is_detail).astype(float))
        self.table("flesh_axes", np.eye(3)[order].swapaxes(1, 2))
        self.table("flip", np.where(skeleton.is_right[:, None], (-1.0, 1, 1), 1))
        self.table("sides", [(1.0, 1, 1), (-1, 1, 1)])
        self.table(
            "hosts", np.array([np.isin(skeleton.names, prop.bones) for prop in props], float).reshape(-1, len(skeleton))
        )
        for table, key in (("chances", "chance"), ("pairs", "pair")):
            self.table(table, np.array([getattr(prop, key) for prop in props], float))
        self.table("at", np.array([prop.at for prop in props], float).reshape(-1, 2, 3))
        self.table("sizes", np.log([prop.size for prop in props]).reshape(-1, 2, 3))
        self.table("by_figure", np.array([prop.unit == "figure" for prop in props], bool))
        self.table("reaches", np.array([prop.reach for prop in props], float).reshape(-1, 3))
        self.table("turns", np.radians([prop.turn for prop in props]).reshape(-1, 2, 3))
        self.table("drapes", np.array([skeleton.index(prop.drape) for prop in props], int))
        self.table("scenery_size", np.log([SCENERY.size]))

    def forward(self, builds: Builds) -> tuple[Primitives, Tensor]:
        """Return the shapes, and which bones (B, K) they replace."""
        ends = builds.joints + builds.centres
        figure = ((ends + builds.radii).amax(1) - (ends - builds.radii).amin(1)).amax(1)[:, None, None]
        flesh, replaced = self._flesh(builds)
        parts = (vars(each).values() for each in (flesh, self._props(builds, figure), self._scenery(figure)))
        return Primitives(*(torch.cat(each, 1) for each in zip(*parts, strict=True))), replaced

    def _flesh(self, builds: Builds) -> tuple[Primitives, Tensor]:
        count, bones = builds.areas.shape
        built = self.sometimes(self.built_share, count, 1)
        some = (
            self.sometimes(self.partly_built_share, count, 1)
            & self.sometimes(0.3, count, self.region_count)[:, self.regions]
        )
        plated = self.sometimes(self.partly_built_share, count, 1) & self.sometimes(0.25, count, bones)[:, self.lefts]
        fingers = (built | some) & self.sometimes(FINGERS_SHARE, count, 1)
        on = torch.where(self.is_detail, fingers, built | some | plated) & (builds.areas[:, self.lefts] > 0)
        spread = (FLESH_SPREAD * self.normal(count, bones, 3))[:, self.lefts]
        radii = builds.radii[:, self.lefts].gather(2, self.flesh_order.expand(count, -1, -1)).clamp_min(2e-3)
        radii = radii * torch.cat([spread[..., :2], 0.1 + spread[..., 2:] / 2], 2).exp()
        # A character tends to be round all over, or square all over.
        form = self._forms(count, bones, 0.25)[:, self.lefts]
        form = torch.cat(
            [form[..., :2].log().lerp(form[:, :1, :2].log(), 0.7).exp(), form[..., 2:3], form[..., 3:] / 3], 2
        )
        straight = self.sometimes(STRAIGHT_SHARE, count, 1, 1) & ~self.is_detail[:, None]
        shares = normalize(self.in_line * builds.areas[:, None, self.lefts], 1, 2)
        radii = torch.cat([torch.where(straight, shares @ radii[..., :2], radii[..., :2]), radii[..., 2:]], 2)
        across = torch.where(self.sometimes(BOXES_SHARE, count, 1, 1), BOX, form[:, :1, :1])
        form = torch.where(straight, pad(pad(across, (0, 1), value=BOX), (0, 3)), form)
        numbers = torch.arange(bones, device=on.device).expand(count, -1)
        axes = (self.flip[..., None] * self.flesh_axes).expand(count, -1, -1, -1)
        centres = builds.centres[:, self.lefts] * self.flip * torch.where(straight, self.flesh_axes[..., 2], 1)
        shapes = Primitives(numbers, centres, axes, radii, form, numbers, 0 * radii[..., 0], on * _areas(radii))
        return shapes, on & (built | some)

    def _props(self, builds: Builds, figure: Tensor) -> Primitives:
        count, kinds = len(figure), len(self.chances)
        bones = self.draw(self.hosts, count).T
        box = pick(builds.radii, bones)
        radii = self.within(self.sizes, count).exp() * torch.where(self.by_figure[:, None], figure, box).clamp_min(2e-3)
        angles = self.within(self.turns, count)[..., None] * torch.eye(3, device=box.device)
        about_x, about_y, about_z = vector_to_rotation(angles).unbind(2)
        axes = compose(about_z, compose(about_x, about_y))
        centres = pick(builds.centres, bones) + self.within(self.at, count) * box + rotate(axes, self.reaches * radii)
        on = self.sometimes(self.chances, count, kinds) & ~self.sometimes(BARE_SHARE, count, 1)
        paired, left = self.sometimes(self.pairs, count, kinds), self.sometimes(0.5, count, kinds)
        areas = on * _areas(radii)
        drape = (self.drapes >= 0) * self.uniform(count, kinds)
        form = self._forms(count, kinds, 0.5)
        return Primitives(
            torch.cat([bones, self.twins[bones]], 1),
            torch.cat([centres * side for side in self.sides], 1),
            torch.cat([side[:, None] * axes for side in self.sides], 1),
            radii.repeat(1, 2, 1),
            form.repeat(1, 2, 1),
            self.drapes.clamp_min(0).repeat(count, 2),
            drape.repeat(1, 2),
            torch.cat([areas * (paired | left), areas * (paired | ~left)], 1),
        )

    def _scenery(self, figure: Tensor) -> Primitives:
        """A slab whose top is at its origin."""
        count = len(figure)
        radii = self.within(self.scenery_size, count).exp() * figure
        radii = torch.cat([radii[..., :2].lerp(radii[..., :1], 0.7), radii[..., 2:]], 2)
        centres = torch.cat([0.2 * self.normal(count, 1, 2) * radii[..., :2], -radii[..., 2:]], 2)
        form = self._forms(count, 1, 0.1)
        form = torch.cat(
            [form[..., :1], torch.full_like(form[..., :1], SQUAREST), form[..., 2:3], 0 * form[..., 3:]], 2
        )
        bones = torch.full((count, 1), len(self.lefts), device=figure.device)
        axes = torch.eye(3, device=figure.device).expand(count, 1, 3, 3)
        areas = self.sometimes(SCENERY.chance, count, 1) * _areas(radii)
        return Primitives(bones, centres, axes, radii, form, 0 * bones, 0 * areas, areas)

    def _forms(self, count: int, shapes: int, taper: float) -> Tensor:
        exponents = ROUNDEST * (math.log(SQUAREST / ROUNDEST) * self.uniform(count, shapes, 2).square()).exp()
        tapers = (taper * self.normal(count, shapes, 1)).clamp(-0.95, 0.95)
        return torch.cat([exponents, tapers, 0.12 * self.normal(count, shapes, 2)], 2)

    def points(self, shapes: Primitives, which: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return a random point and normal (B, N, 3) on each shape `which` (B, N), and its height from -1 to 1."""
        radii, form, axes = (pick(each, which) for each in (shapes.radii, shapes.form, shapes.axes))
        sides = (radii.prod(2, keepdim=True) / radii).flatten(0, 1)
        face = one_hot(self.draw(sides, 1).view_as(which), 3).float()
        cube = 2 * self.uniform(*which.shape, 3) - 1
        cube = cube.lerp(cube.sign(), face)
        here, one, other = (
            _superquadric(cube + NUDGE * step, radii, form) for step in (0, face.roll(1, 2), face.roll(2, 2))
        )
        normals = normalize(torch.linalg.cross(one - here, other - here), dim=2, eps=1e-20) * (cube * face).sum(2, True)
        return rotate(axes, here) + pick(shapes.centres, which), rotate(axes, normals), here[..., 2] / radii[..., 2]


def _superquadric(cube: Tensor, radii: Tensor, form: Tensor) -> Tensor:
    """Project points of the unit cube onto a superquadric (Barr 1981), then taper and bend that along Z."""
    across, along, taper, bend = form.split([1, 1, 1, 2], -1)
    ring = (cube[..., :2].abs() ** across).sum(-1, keepdim=True) ** (along / across)
    point = cube / (ring + cube[..., 2:].abs() ** along) ** (1 / along)
    height = point[..., 2:]
    flat = point[..., :2] * (1 - taper * height) * radii[..., :2] + bend * radii[..., 2:] * (height.square() - 1)
    return torch.cat([flat, height * radii[..., 2:]], -1)


def _areas(radii: Tensor) -> Tensor:
    """Roughly, between an ellipsoid's and a box's."""
    return 5.5 * (radii * radii.roll(1, -1)).sum(-1)
