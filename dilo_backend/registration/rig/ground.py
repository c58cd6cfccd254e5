"""A ground plane that is part of a mesh. The network finds a pedestal, but a plane would take all its samples."""

from dataclasses import replace

import numpy as np

from dilo_backend.geometry.axes import spreads
from dilo_backend.registration.prepare import Surface, prepare

# A piece is the ground when it has most of the area, is this thin beside its width, and is wider than all else is long.
FLATNESS = 0.1


def without_ground(surface: Surface) -> tuple[Surface, np.ndarray]:
    """Return the surface of the mesh less any ground's faces, and which of its vertices (W,) are the ground's."""
    clusters, mesh = surface.clusters, surface.mesh
    pieces = clusters.pieces[clusters.labels[clusters.twin]]
    own = pieces[mesh.faces[surface.samples.triangles, 0]]
    largest = np.bincount(own).argmax()
    inside, points = own == largest, surface.samples.points
    if 0.5 < inside.mean() < 1 - 1e-3:
        thinnest, narrow, _ = spreads(points[inside])
        if thinnest < FLATNESS * narrow and narrow > spreads(points[~inside])[2]:
            return prepare(replace(mesh, faces=mesh.faces[pieces[mesh.faces[:, 0]] != largest])), pieces == largest
    return surface, np.zeros(len(pieces), bool)
