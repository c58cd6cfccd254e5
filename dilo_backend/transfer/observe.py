"""Step 3, first half: read each source frame as a rigid motion and local frames."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.surface import corner_matrix
from dilo_backend.transfer.clusters import Clusters
from dilo_backend.transfer.frames import Body, Frames
from dilo_backend.transfer.match import nearest, oriented_samples, oriented_vertices
from dilo_backend.transfer.registration import Registration
from dilo_backend.transfer.votes import count_votes

# What distance along the template counts for in choosing a spot: a hand hidden against a thigh is then read
# from the rest of the hand, and not from the thigh.
LIMB_WEIGHT = 0.15


@dataclass(frozen=True)
class Observed:
    """Source frames in the template's space, less the core's `turn` (T, 3, 3) and then its `travel` (T, 3)."""

    frames: Frames
    turn: Tensor
    travel: Tensor


class Observer:
    def __init__(self, source: Body) -> None:
        self.body, self.reader = source, _reader(source.registration)
        self.anchors = self._read(source.registration.surface.mesh.vertices[None])[0]

    def __call__(self, vertices: np.ndarray) -> Observed:
        """Read frames (T, V, 3). Each depends on no other, so clips may be cut anywhere."""
        moved = self.body.follow(self.anchors, self._read(vertices))
        turn = best_rotation(self.body.nodes, moved.positions, self.body.core)
        travel = self.body.core @ moved.positions
        frames = Frames((moved.positions - travel[:, None]) @ turn, turn.mT[:, None] @ moved.rotations)
        return Observed(frames, turn, travel)

    def _read(self, vertices: np.ndarray) -> Tensor:
        return self.body.registration.from_world(np.stack([self.reader @ frame for frame in vertices]))


def _reader(source: Registration) -> sparse.csr_array:
    """The matrix that picks, from a frame's vertices, the spot under each template vertex."""
    surface, template = source.surface, source.template
    count = len(surface.mesh.vertices)
    if source.ordered:
        return sparse.eye_array(count, format="csr", dtype=np.float32)[template.indices]
    votes = count_votes(source, Clusters(surface))
    spots = nearest(
        torch.cat([oriented_vertices(source.points, template).cpu(), LIMB_WEIGHT * torch.from_numpy(votes.places)], 1),
        torch.cat([oriented_samples(surface), LIMB_WEIGHT * torch.from_numpy(votes.consensus)], 1),
    )
    return corner_matrix(surface.mesh.faces[surface.triangles[spots]], surface.barycentric[spots], count)
