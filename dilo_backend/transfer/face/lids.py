"""A closing lid unfolds. The source's own unfolding does not do that, as its crease lies elsewhere."""

import numpy as np

from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.fields import closest, lengths, ramp
from dilo_backend.geometry.surface import unit
from dilo_backend.registration.face.anatomy import Kind
from dilo_backend.transfer.face.chart import Chart
from dilo_backend.transfer.face.contact import Contact

# The lid's rim keeps its shape up to the first distance, and the lid is free from the second. It ends at the third.
RIM, FREE, LID = 1.0, 2.5, 18.0
CELL, IRONING = 0.6, 2.0
# A lid is fully ironed once it has come down this far.
DESCENT = 6.0
# From the rim to about the eye's centre. The lid is only moved towards it or away, so its texture does not slide.
TO_CENTRE = np.array([0, 15, -4])


class Lid:
    def __init__(self, contact: Contact, head: Chart) -> None:
        rim = contact.readers[1][0] @ head.vertices
        rim = np.linspace(rim[:-1], rim[1:], 5).reshape(-1, 3)
        away, nearest = closest(head.vertices, rim)
        faces = head.faces_of(Kind.SKIN)
        self.own, corners = np.unique(faces[(away < LID)[faces].any(1)], return_inverse=True)
        self.vertices, away, arms = head.vertices[self.own], away[self.own], (head.vertices - rim[nearest])[self.own]
        self.clusters = clusters = Clusters(self.vertices, corners.reshape(-1, 3), CELL)
        self.outwards = unit(self.vertices - (rim.mean(0) + TO_CENTRE))
        outside = ramp(arms[:, 2] - np.maximum(arms[:, 1], 0) / 3, 0, RIM)
        self.free = ramp(away, RIM, FREE) * ramp(away, LID, 0.6 * LID) * outside
        self.masses = clusters.areas / (clusters.means @ self.free[clusters.first] + 1e-3)
        self.smooth = clusters.spreader(self.masses, IRONING)

    def iron(self, moves: np.ndarray) -> None:
        """Smooth the lid in `moves` (T, W, 3), as far as it has come down."""
        own = moves.take(self.own, 1)
        amounts = ramp(-own[..., 2].min(1), 0, DESCENT)[:, None] * ramp(lengths(own), 0, 1) * self.free
        clusters = self.clusters
        for frame in np.flatnonzero(amounts.any(1)):
            posed = self.vertices + own[frame]
            coarse = self.smooth(self.masses[:, None] * (clusters.means @ posed[clusters.first]))
            change = (clusters.linear_interpolation @ coarse)[clusters.twin] - posed
            moves[frame, self.own] += (amounts[frame] * (change * self.outwards).sum(1))[:, None] * self.outwards
