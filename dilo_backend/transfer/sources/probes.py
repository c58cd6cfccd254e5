"""The points of a source's skin that are followed through its frames.

Arrays over frames have those last in memory, where the work on each point vectorises.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dilo_backend.geometry.bones.skinning import SparseSkinning
from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig

# A probe is part of a bone's skin down to this share of that bone's largest weight.
FAINTEST = 1e-3
# A bone without skin moves as the whole body does, which one in so many probes shows.
BODY_STRIDE = 16


class ProbeReader:
    """Reads a rig's probes, and some `other` vertices (N,), from its mesh's frames, in the space of its surface."""

    def __init__(self, rig: Rig, other: np.ndarray) -> None:
        surface, mesh = rig.surface, rig.surface.mesh
        reader = rig.probes.samples.reader(mesh.faces, len(mesh.vertices))
        self._used = np.union1d(reader.indices, other)
        self._other = torch.from_numpy(self._used.searchsorted(other))
        self._mix = SparseProduct(reader[:, self._used], torch.device("cpu"))
        self._centre, self._size = torch.from_numpy(surface.centre).float()[:, None], surface.size

    def __call__(self, frames: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the probes (T, P, 3) and the other vertices (T, N, 3) in frames (T, V, 3)."""
        table = torch.from_numpy(frames.take(self._used, 1)).flatten(1).T.contiguous().unflatten(0, (-1, 3))
        table = table.sub_(self._centre).div_(self._size)
        return self._mix(table.permute(2, 0, 1)), table[self._other].permute(2, 0, 1)


class BoneSkins:
    """The skin of each of K bones, as E pairs of a probe and a bone with a weight, in the order of the bones.

    `read` gives the probes, and `carried` moves each with its bone alone. A pair of the trunk is among `rivalling` (R,)
    once for each limb beside its bone, with which `carried_by_rivals` moves it.
    """

    def __init__(self, rig: Rig) -> None:
        probes, skeleton = rig.probes, rig.skeleton
        self.read = ProbeReader(rig, np.zeros(0, int))
        skin = (probes.weights.square() * probes.areas[:, None]).T
        inside = skin > FAINTEST * skin.amax(1, keepdim=True)
        stand_ins = ~inside.any(1, keepdim=True) & (torch.arange(skin.shape[1]) % BODY_STRIDE == 0)
        self.bones, self.probes = (inside | stand_ins).nonzero().T.contiguous()
        self.weights, self.points = skin[self.bones, self.probes], probes.points[self.probes]
        self.starts = torch.searchsorted(self.bones, torch.arange(len(skeleton)))
        limbs = torch.from_numpy(skeleton.neighbours & skeleton.in_limb & ~skeleton.in_limb[:, None])
        self.rivalling, rivals = limbs[self.bones].nonzero().T
        self.carried, self.carried_by_rivals = (
            SparseSkinning(points.numpy(), rig.joints.numpy(), bones.numpy()[:, None], np.ones((len(bones), 1)))
            for points, bones in ((self.points, self.bones), (self.points[self.rivalling], rivals))
        )

    def totals(self, values: Tensor) -> Tensor:
        """Return each bone's sum (K, ...) of the pairs' values (E, ...)."""
        rows = values.view(len(values), -1)
        return embedding_bag(torch.arange(len(rows)), rows, self.starts, mode="sum").view(-1, *values.shape[1:])

    def sums(self, points: Tensor, factors: Tensor) -> Tensor:
        """Return each bone's sums (T, K, 3, F) of its probes' points (T, P, 3), for F sets of `factors` (F, E)."""
        table = points.permute(1, 2, 0).contiguous().flatten(1)
        sums = [embedding_bag(self.probes, table, self.starts, mode="sum", per_sample_weights=each) for each in factors]
        return torch.stack(sums).unflatten(2, (3, -1)).permute(3, 1, 2, 0)


@once
def bone_skins(rig: Rig) -> BoneSkins:
    return BoneSkins(rig)
