"""Seen from the side, many edges of a modelled part are exactly level or upright. That shows how a pose pitched it."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.graph import unique_edges
from dilo_backend.geometry.rotations import vector_to_rotation
from dilo_backend.registration.prepare import Surface

# Radians: edges within the first are parallel, and from the second on they are rivals. A pitch is about the last.
PARALLEL, APART, SPREAD = 5e-4, 0.02, 0.33
# So many parallel edges, and so many times those of any other direction, are no accident. A far pitch needs more.
MIN_EDGES, LEAD = 24, 2.5
# On a surface of area one, a shorter edge's direction is lost in rounding.
SHORTEST = 2e-3


def levelled(surface: Surface, own: np.ndarray, rotation: Tensor) -> Tensor:
    """Return the rotation (3, 3) of the part that has the welded vertices `own`, whose left must be exact already."""
    clusters = surface.clusters
    edges = unique_edges(clusters.faces[own[clusters.faces].all(1)])
    _, back, up = (np.subtract(*clusters.vertices[edges.T]) @ rotation.numpy()).T
    pitches = np.sort((np.arctan2(up, back)[np.hypot(up, back) > SHORTEST] + np.pi / 4) % (np.pi / 2) - np.pi / 4)
    counts = pitches.searchsorted(pitches + PARALLEL) - pitches.searchsorted(pitches - PARALLEL)
    scores = counts * np.exp(-np.square(pitches / SPREAD) / 2)
    if scores.max(initial=0) < MIN_EDGES:
        return rotation
    pitch = float(pitches[scores.argmax()])
    if scores.max() < LEAD * scores[np.abs(pitches - pitch) > APART].max(initial=0):
        return rotation
    return rotation @ vector_to_rotation(torch.tensor([pitch, 0, 0]))
