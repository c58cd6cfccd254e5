"""Read a source's frames as a rigid motion, and the local frames of the template's nodes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from torch import Tensor

from dilo_backend.geometry.rotations import best_rotation, compose, rotate
from dilo_backend.geometry.surface import corner_matrix
from dilo_backend.once import once
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.votes import count_votes
from dilo_backend.transfer.sources.frames import Body, Frames, Patches

# About twenty samples on each joint of a finger, where the template has one vertex.
SAMPLES = 12_000
# A node's samples fade out over this many of the template's edge lengths.
RADIUS = 0.6
# Weights this many powers of e below a patch's largest are dropped.
NEGLIGIBLE = 7


@dataclass(frozen=True)
class Observed:
    """Source frames in the template's space, less the core's `turn` (T, 3, 3) and then its `travel` (T, 3)."""

    frames: Frames
    turn: Tensor
    travel: Tensor


class Observer:
    """Each node follows samples of the source's own surface around it, which show more than the template could."""

    def __init__(self, source: Body) -> None:
        self.body, registration = source, source.registration
        surface, weights = registration.surface, patch_weights(registration)
        corners = surface.mesh.faces[surface.triangles[:SAMPLES]]
        self.read, numbers = np.unique(corners, return_inverse=True)
        reader = corner_matrix(numbers.reshape(-1, 3), surface.barycentric[:SAMPLES], len(self.read))
        anchors = reader @ registration.from_world(surface.mesh.vertices[self.read])[0].cpu().numpy()
        self.patches = Patches(source.nodes, weights, anchors, reader)

    def __call__(self, vertices: np.ndarray) -> Observed:
        """Read frames (T, V, 3). Each depends on no other, so clips may be cut anywhere."""
        moved = self.patches(self.body.registration.from_world(vertices.take(self.read, 1)))
        turn = best_rotation(self.body.nodes, moved.positions, self.body.core)
        travel, back = self.body.core @ moved.positions, turn.mT[:, None]
        frames = Frames(rotate(back, moved.positions - travel[:, None]), compose(back, moved.rotations))
        return Observed(frames, turn, travel)


@once
def patch_weights(registration: Registration) -> sparse.csr_array:
    """Each node's weights (N, S) on the samples, by the nearness of the template vertices that they lie under."""
    template, votes = registration.template, count_votes(registration)
    under, trust = votes.vertices[:SAMPLES], np.log(votes.trust[:SAMPLES])
    most_trust = np.full(len(template.vertices), -np.inf)
    np.maximum.at(most_trust, under, trust)
    nearness = -np.square(np.minimum(template.node_distances / (RADIUS * template.spacing), 1e3)) / 2
    best = (nearness + most_trust).max(1)
    # Only the samples under the few vertices that can matter to a node are scored.
    near = sparse.csr_array(nearness + most_trust >= best[:, None] - NEGLIGIBLE)
    nodes, samples = near[:, under].nonzero()
    scores = nearness[nodes, under[samples]] + trust[samples] - best[nodes]
    kept = scores >= -NEGLIGIBLE
    nodes, samples, weights = nodes[kept], samples[kept], np.exp(scores[kept])
    weights /= np.bincount(nodes, weights)[nodes]
    return sparse.csr_array((weights.astype(np.float32), (nodes, samples)), shape=(len(best), len(under)))
