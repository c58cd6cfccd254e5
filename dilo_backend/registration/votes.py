"""Which template vertex each sample of a mesh lies under, and how far to believe it."""

from dataclasses import dataclass

import numpy as np

from dilo_backend.once import once
from dilo_backend.registration.icp import nearest, oriented_samples, oriented_vertices
from dilo_backend.registration.registration import Registration

# A brim or a cape that stands further than this off the template follows what it is joined to.
TRUSTED_GAP = 0.04
# Votes are held against those within a hand's length along the mesh...
NEIGHBOURHOOD = 0.05
# ...and one that is this far from theirs along the template, as a thigh is from a hand on it, counts a quarter.
DISSENT = 0.15
ROUNDS = 3
# Distances to the template's first vertices, its extremities, tell any two limbs apart.
BEACONS = 12


@dataclass(frozen=True)
class Votes:
    """Each sample's template vertex (S,) and a trust (S,) of up to one."""

    vertices: np.ndarray
    trust: np.ndarray


@once
def count_votes(registration: Registration) -> Votes:
    """Nearness alone confuses limbs that touch, so each vote is weighed by how its neighbours on the mesh vote."""
    surface, template = registration.surface, registration.template
    chosen = nearest(oriented_samples(surface), oriented_vertices(registration.points, template))
    gaps = np.linalg.norm(surface.points - registration.points.cpu().numpy()[chosen], axis=1)
    places = np.minimum(template.node_distances[:BEACONS].T, 2)[chosen] / BEACONS**0.5
    trust = close = 1 / (1 + (gaps / TRUSTED_GAP) ** 4)
    for _ in range(ROUNDS):
        shares = surface.at_samples.T * (trust / len(trust))
        field = surface.clusters.spread(shares @ places, shares.sum(1) + 1e-12, NEIGHBOURHOOD)
        consensus = surface.at_samples @ field
        trust = close / (1 + np.square((consensus - places) / DISSENT).sum(1)) ** 2
    return Votes(chosen, trust)
