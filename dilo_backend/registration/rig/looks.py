"""Looks of the binding network at a cloud, each along axes of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.rotations import nearest_rotation
from dilo_backend.geometry.sampling import HIDDEN_SHARE, Samples
from dilo_backend.model.rigged.binding_network import Estimate, View, normalisation
from dilo_backend.model.rigged.rigging import Rigging

MIRROR, ABOUT_TURN = torch.tensor([-1.0, 1, 1]), torch.tensor([-1.0, -1, 1])
# Unseen characters that stand as modelled have logits above three. One caught mid-stride may have more than zero.
SURELY_STANDING = 2.2


@dataclass(frozen=True)
class Looks:
    """What B looks found, in the cloud's own space.

    `rotations` (B, K, 3, 3) lead from the reference pose. `errors` (B, K, 2) are the expected misses of each joint, as
    a share of the cloud's size, and of each rotation, in radians. `flags` (B, 3) are the network's logits: that this is
    a character of its skeleton, that it was seen from the front, and that it stands as modelled. Each of `skins` gives
    one look's weights (P, K + 1) at points (P, 3) with normals.
    """

    joints: Tensor
    rotations: Tensor
    errors: Tensor
    flags: Tensor
    skins: list[Callable[[Tensor, Tensor], Tensor]]

    def __getitem__(self, index: int) -> "Looks":
        """Return one look as a batch of one."""
        own = slice(index, index + 1)
        return Looks(self.joints[own], self.rotations[own], self.errors[own], self.flags[own], self.skins[own])

    @property
    def is_standing(self) -> bool:
        return bool(self.flags[:, 2].mean() > SURELY_STANDING)

    def skin(self, points: Tensor, normals: Tensor) -> Tensor:
        return torch.stack([skin(*own) for skin, *own in zip(self.skins, points, normals, strict=True)])

    def skin_at(self, samples: Samples) -> np.ndarray:
        """Return the skin weights (S, K + 1) at samples. The looks share them out, and smoothing averages them."""
        runs = (
            torch.from_numpy(each).float().tensor_split(len(self.skins)) for each in (samples.points, samples.normals)
        )
        return torch.cat([skin(*own) for skin, *own in zip(self.skins, *runs, strict=True)]).numpy()

    def trunks(self, rigging: Rigging) -> Tensor:
        """Return the axes (B, 3, 3) along which each look found the character's left, back and up."""
        return nearest_rotation(self.rotations[:, rigging.skeleton.trunk_bones].sum(1))

    def turned_to(self, rigging: Rigging, back: Tensor) -> "Looks":
        """Return the looks, with left and right exchanged in those that found the back opposite to `back` (3,)."""
        turned, count = (self.trunks(rigging)[..., 1] @ back < 0)[:, None], len(rigging.skeleton)
        order = _bone_order(rigging, turned)
        own = torch.arange(len(order))[:, None], order[:, :count]

        def skin(index: int, points: Tensor, normals: Tensor) -> Tensor:
            return self.skins[index](points, normals)[:, order[index]]

        rotations = self.rotations[own] * torch.where(turned, ABOUT_TURN, 1)[:, None, None]
        skins: list[Callable[[Tensor, Tensor], Tensor]] = [partial(skin, index) for index in range(len(order))]
        return Looks(self.joints[own], rotations, self.errors[own], self.flags, skins)


def _bone_order(rigging: Rigging, swapped: Tensor) -> Tensor:
    """The bones and then scenery (B, K + 1), with each bone's twin in its place where `swapped` (B, 1)."""
    count = len(rigging.skeleton)
    return torch.where(swapped, torch.tensor([*rigging.skeleton.twins, count]), torch.arange(count + 1))


def drawn(samples: Samples, density: np.ndarray | float, clouds: int, count: int, seed: int) -> np.ndarray:
    """Return indices (clouds, count) of samples, at a relative density (S,) and with fewer of those that are hidden."""
    rng, odds = np.random.default_rng(seed), np.where(samples.is_outer, 1, HIDDEN_SHARE) * density
    total = np.cumsum(odds)
    # One draw from each of `count` equal shares: a sample comes twice only if there are too few.
    spots = (np.arange(count) + rng.random((clouds, count))) / count * total[-1]
    return rng.permuted(np.searchsorted(total, spots).clip(max=len(odds) - 1), axis=1)


def look(rigging: Rigging, view: View, points: Tensor, normals: Tensor, axes: Tensor) -> Looks:
    """Look at clouds (B, N, 3) along `axes` (B, 3, 3). Left-handed axes show the network a mirror image."""
    network, device = rigging.network, rigging.reference.device
    centre, radius = normalisation(points @ axes)

    estimate = network(((points @ axes - centre) / radius).to(device), (normals @ axes).to(device), view)
    mirrored, count = axes.det()[:, None] < 0, len(rigging.skeleton)
    order = _bone_order(rigging, mirrored)
    own = torch.arange(len(axes))[:, None], order[:, :count]

    def skin(index: int, points: Tensor, normals: Tensor) -> Tensor:
        one = Estimate(*(values[index : index + 1] for values in vars(estimate).values()))
        seen = (points @ axes[index] - centre[index]) / radius[index], normals @ axes[index]
        return network.skin_logits(one, *(each[None].to(device) for each in seen))[0].softmax(1).cpu()[:, order[index]]

    return Looks(
        (estimate.joints.cpu()[own] * radius + centre) @ axes.mT,
        axes[:, None] @ estimate.rotations.cpu()[own] * torch.where(mirrored, MIRROR, 1)[:, None, None],
        estimate.errors.cpu()[own].exp(),
        estimate.flags.cpu(),
        [partial(skin, index) for index in range(len(axes))],
    )


def look_at(
    rigging: Rigging, view: View, samples: Samples, axes: Tensor, density: np.ndarray | float = 1.0, seed: int = 0
) -> Looks:
    """Look along each of the `axes` (B, 3, 3) at another draw of the samples."""
    picks = drawn(samples, density, len(axes), view.points(rigging.network.size), seed)
    points, normals = (torch.from_numpy(each[picks]).float() for each in (samples.points, samples.normals))
    return look(rigging, view, points, normals, axes)


def consensus(joints: Tensor, rotations: Tensor, errors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the joints (K, 3) and rotations (K, 3, 3) that B looks agree on. Outliers count less."""

    def mean(values: Tensor, expected: Tensor) -> Tensor:
        weights = expected[..., None] ** -2
        middle = (weights * values).sum(0) / weights.sum(0)
        for _ in range(2):
            distances = (values - middle).norm(dim=2, keepdim=True)
            robust = weights / (distances + distances.median(0).values + 1e-9)
            middle = (robust * values).sum(0) / robust.sum(0)
        return middle

    return mean(joints, errors[..., 0]), nearest_rotation(
        mean(rotations.flatten(2), errors[..., 1]).unflatten(1, (3, 3))
    )
