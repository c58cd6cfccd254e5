"""Carry small moves, such as corrective shape keys, from one registered body to another, whatever their poses."""

import numpy as np
import torch
from scipy import sparse

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.rotations import nearest_rotation, patch_rotations
from dilo_backend.geometry.surface import point_normals
from dilo_backend.geometry.winding import rewound
from dilo_backend.registration.registration import Registration
from dilo_backend.transfer.correspond import Correspondence, Lookup
from dilo_backend.transfer.weights import bind

# What opposite normals count half of, and how much distance on the template counts, when places are matched.
NORMAL_LENGTH, KINSHIP = 0.01, 0.3
# What has no counterpart within the first distance, on a surface of unit area, fades until the second.
MATCHED, UNMATCHED = 0.06, 0.15


class Detail:
    """The target is put in the source's pose and shape, and each vertex then takes the moves of the skin there."""

    def __init__(self, source: Registration, target: Registration) -> None:
        self.giver, self.taker = giver, taker = source.surface, target.surface
        template, count = target.template, target.template.node_count
        turns = patch_rotations(target.points, source.points, target.tensor(template.patches)).cpu().numpy()
        weights = _weights(target)
        blend = (weights @ turns.reshape(count, 9)).reshape(-1, 3, 3)
        self.turns = nearest_rotation(torch.from_numpy(blend)).numpy()
        own, other = (each.points[:count].cpu().numpy() for each in (target, source))
        places = weights @ (other - np.einsum("nij,nj->ni", turns, own)) + np.einsum(
            "vij,vj->vi", blend, taker.clusters.vertices
        )
        self.match: Correspondence | None = None
        if giver.mesh.topology == taker.mesh.topology:
            # Two triangle soups can have equal faces and nothing else in common.
            twins = giver.normalised(giver.mesh.vertices[taker.clusters.first])
            if np.median(lengths(twins - places)) < MATCHED:
                return

        kin = KINSHIP * template.vertices[:count]
        keys = np.hstack([places, np.einsum("vij,vj->vi", self.turns, _normals(target)), weights @ kin])
        lookup = Lookup(
            np.hstack([giver.clusters.vertices, _normals(source), _weights(source) @ kin]), giver.clusters.faces
        )
        pins = np.stack([each.clusters.twin[each.mesh.landmarks] for each in (giver, taker)], 1)
        self.match = Correspondence(lookup, taker.clusters, keys, np.ones(len(keys), bool), pins, np.zeros(len(keys)))
        self.matched = ramp(self.match.gaps, UNMATCHED, MATCHED).astype(np.float32)[:, None]

    def __call__(self, moves: np.ndarray) -> np.ndarray:
        """The target's offsets (T, W, 3) for the source's (T, V, 3), each in its mesh's own units and axes."""
        turned = np.einsum("tvi,vij->tvj", self._read(moves), self.turns, optimize=True)
        return (turned * np.float32(self.taker.size / self.giver.size)).take(self.taker.clusters.twin, 1)

    def weights(self, mask: np.ndarray) -> np.ndarray:
        """A mask (V,) on the source, as one (W,) on the target."""
        return self._read(mask[None, :, None].repeat(3, 2))[0, self.taker.clusters.twin, 0].clip(0, 1)

    def _read(self, values: np.ndarray) -> np.ndarray:
        if self.match is None:
            return values[:, self.taker.clusters.first]
        return self.matched * self.match(values[:, self.giver.clusters.first])


def _weights(registration: Registration) -> sparse.csr_array:
    """Each welded vertex's weights on the nodes."""
    binding, first = bind(registration), registration.surface.clusters.first
    nodes = binding.nodes[first]
    starts = np.arange(0, nodes.size + 1, nodes.shape[1])
    shape = len(first), registration.template.node_count
    return sparse.csr_array((binding.weights[first].ravel(), nodes.ravel(), starts), shape=shape)


def _normals(registration: Registration) -> np.ndarray:
    surface = registration.surface
    vertices = surface.clusters.vertices
    return NORMAL_LENGTH * point_normals(vertices, rewound(vertices, surface.clusters.faces, surface.outward_votes))
