"""Random poses within a skeleton's joint limits."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.datasets.rigged.chance import Chance
from dilo_backend.geometry.bones.skinning import world_rotations
from dilo_backend.geometry.rotations import compose, vector_to_rotation
from dilo_backend.model.rigged.skeleton import Skeleton

# Of the characters that stand, this share keeps the very pose that it was modelled in.
AS_MODELLED_SHARE = 0.5
RELAXED_SHARE, SYMMETRIC_SHARE = 0.65, 0.1
# The bones of a chain, such as a back or a grip, bend this much alike.
CHAIN_LIKENESS = 0.7


class Poser(Chance):
    modelled: Tensor
    relaxed: Tensor
    limits: Tensor
    lefts: Tensor
    chains: Tensor
    mirror: Tensor
    along: Tensor
    in_foot: Tensor

    def __init__(self, skeleton: Skeleton) -> None:
        super().__init__()
        self.parents, bones = skeleton.parents, skeleton.bones.values()
        self.table("modelled", np.radians(skeleton.column("modelled")))
        self.table("relaxed", np.radians([bone.relaxed or bone.modelled for bone in bones]))
        self.table("limits", np.radians(skeleton.column("limits")))
        self.table("lefts", skeleton.lefts)
        keys = [
            (bone.chain or name, right)
            for (name, bone), right in zip(skeleton.bones.items(), skeleton.is_right, strict=True)
        ]
        self.table("chains", [keys.index(key) for key in keys])
        self.table("mirror", skeleton.mirrors)
        self.table("along", np.eye(3)[np.abs(skeleton.directions).argmax(1)])
        self.table("in_foot", skeleton.in_foot)

    def forward(self, standing: Tensor, as_modelled: Tensor) -> Tensor:
        """Return the bones' world rotations (B, K, 3, 3) from the reference pose.

        Those that are `standing` (B,) are symmetric, with trunk and feet unturned, and some of them have the rotation
        vectors `as_modelled` (B, K, 3).
        """
        count, standing = len(standing), standing[:, None, None]
        still = self.within(self.modelled, count)[:, self.lefts]
        angles = torch.where(standing, still, self._anywhere(still)) * self.mirror
        local = compose(vector_to_rotation(angles * (1 - self.along)), vector_to_rotation(angles * self.along))
        kept = standing & self.sometimes(AS_MODELLED_SHARE, count, 1, 1)
        world = world_rotations(torch.where(kept[..., None], vector_to_rotation(as_modelled), local), self.parents)
        return torch.where(standing[..., None] & self.in_foot[:, None, None], torch.eye(3, device=world.device), world)

    def _anywhere(self, still: Tensor) -> Tensor:
        """Angles (B, K, 3), each part of the way from a still or a relaxed pose to anywhere within the limits."""
        count, bones, _ = still.shape
        start = torch.where(self.sometimes(RELAXED_SHARE, count, 1, 1), self.within(self.relaxed, count), still)
        shares = self.uniform(count, bones, 3)
        end = self.limits[:, 0].lerp(self.limits[:, 1], shares.lerp(shares[:, self.chains], CHAIN_LIKENESS))
        reach = (0.1 + 1.5 * self.uniform(count, 1, 1)) * (0.15 + 1.25 * self.uniform(count, bones, 1))[:, self.chains]
        angles = start.lerp(end, reach.clamp_max(1))
        return torch.where(self.sometimes(SYMMETRIC_SHARE, count, 1, 1), angles[:, self.lefts], angles)
