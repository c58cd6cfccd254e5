"""Carry small moves, such as corrective shape keys, from one registered body to another, whatever their poses."""

import numpy as np
import torch
from scipy import sparse

from dilo_backend.geometry.bones.skinning import weight_matrix
from dilo_backend.geometry.correspondence import Correspondence, Lookup
from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.rotations import nearest_rotation, patch_rotations
from dilo_backend.geometry.shell.winding import rewound
from dilo_backend.geometry.surface import point_normals
from dilo_backend.registration.registration import Registration
from dilo_backend.transfer.skinning.node_weights import node_weights

# What opposite normals count half of, and how much distance on the template counts, when places are matched.
NORMAL_LENGTH, TEMPLATE_LENGTH = 0.01, 0.3
# What has no counterpart within the first distance, on a surface of unit area, fades until the second.
MATCHED, UNMATCHED = 0.06, 0.15


class Detail:
    """The target is put in the source's pose and shape, and each vertex then takes the moves of the skin there."""

    def __init__(self, source: Registration, target: Registration) -> None:
        self.source_surface, self.target_surface = source_surface, target_surface = source.surface, target.surface
        template, count = target.template, target.template.node_count
        turns = patch_rotations(target.points, source.points, target.tensor(template.patches)).cpu().numpy()
        weights = _weights(target)
        blend = (weights @ turns.reshape(count, 9)).reshape(-1, 3, 3)
        self.turns = nearest_rotation(torch.from_numpy(blend)).numpy()
        own, other = (each.points[:count].cpu().numpy() for each in (target, source))
        places = weights @ (other - np.einsum("nij,nj->ni", turns, own)) + np.einsum(
            "vij,vj->vi", blend, target_surface.clusters.vertices
        )
        self.match: Correspondence | None = None
        if source_surface.mesh.topology == target_surface.mesh.topology:
            # Two triangle soups can have equal faces and nothing else in common.
            twins = source_surface.normalised(source_surface.mesh.vertices[target_surface.clusters.first])
            if np.median(lengths(twins - places)) < MATCHED:
                return

        on_template = TEMPLATE_LENGTH * template.vertices[:count]
        keys = np.hstack([places, np.einsum("vij,vj->vi", self.turns, _normals(target)), weights @ on_template])
        lookup = Lookup(
            np.hstack([source_surface.clusters.vertices, _normals(source), _weights(source) @ on_template]),
            source_surface.clusters.faces,
        )
        pins = np.stack([each.clusters.twin[each.mesh.landmarks] for each in (source_surface, target_surface)], 1)
        self.match = Correspondence(
            lookup, target_surface.clusters, keys, np.ones(len(keys), bool), pins, np.zeros(len(keys))
        )
        self.matched = ramp(self.match.gaps, UNMATCHED, MATCHED).astype(np.float32)[:, None]

    def __call__(self, moves: np.ndarray) -> np.ndarray:
        """The target's offsets (T, W, 3) for the source's (T, V, 3), each in its mesh's own units and axes."""
        turned = np.einsum("tvi,vij->tvj", self._read(moves), self.turns, optimize=True)
        return (turned * np.float32(self.target_surface.size / self.source_surface.size)).take(
            self.target_surface.clusters.twin, 1
        )

    def weights(self, mask: np.ndarray) -> np.ndarray:
        """A mask (V,) on the source, as one (W,) on the target."""
        return self._read(mask[None, :, None].repeat(3, 2))[0, self.target_surface.clusters.twin, 0].clip(0, 1)

    def _read(self, values: np.ndarray) -> np.ndarray:
        if self.match is None:
            return values[:, self.target_surface.clusters.first]
        return self.matched * self.match(values[:, self.source_surface.clusters.first])


def _weights(registration: Registration) -> sparse.csr_array:
    """Each welded vertex's weights on the nodes."""
    own, first = node_weights(registration), registration.surface.clusters.first
    return weight_matrix(own.nodes[first], own.weights[first], registration.template.node_count)


def _normals(registration: Registration) -> np.ndarray:
    surface = registration.surface
    vertices = surface.clusters.vertices
    return NORMAL_LENGTH * point_normals(vertices, rewound(vertices, surface.clusters.faces, surface.outward_votes))
