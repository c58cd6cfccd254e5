"""Step 3, first half: read each source frame as a rigid motion and local frames."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.surface import corner_matrix
from dilo_backend.transfer.frames import Body, Frames, follow
from dilo_backend.transfer.votes import count_votes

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
        surface, template = registration.surface, registration.template
        corners = surface.mesh.faces[surface.triangles[:SAMPLES]]
        self.reader = corner_matrix(corners, surface.barycentric[:SAMPLES], len(surface.mesh.vertices))
        self.anchors = self._read(surface.mesh.vertices[None])[0]
        votes = count_votes(registration)
        reach = registration.tensor(template.node_distances / (RADIUS * template.spacing)).clamp_max(1e3)
        trust = registration.tensor(votes.trust[:SAMPLES]).log()
        scores = (-reach.square() / 2)[:, votes.vertices[:SAMPLES]] + trust
        scores.masked_fill_(scores < scores.amax(1, keepdim=True) - NEGLIGIBLE, -torch.inf)
        self.patches = scores.softmax(1).to_sparse()

    def __call__(self, vertices: np.ndarray) -> Observed:
        """Read frames (T, V, 3). Each depends on no other, so clips may be cut anywhere."""
        moved = follow(self.body.nodes, self.patches, self.anchors, self._read(vertices))
        turn = best_rotation(self.body.nodes, moved.positions, self.body.core)
        travel = self.body.core @ moved.positions
        frames = Frames((moved.positions - travel[:, None]) @ turn, turn.mT[:, None] @ moved.rotations)
        return Observed(frames, turn, travel)

    def _read(self, vertices: np.ndarray) -> Tensor:
        return self.body.registration.from_world(np.stack([self.reader @ frame for frame in vertices]))
