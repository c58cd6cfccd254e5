"""Seen from the side, the edges of a modelled part tend to be level or upright. That shows how a pose pitched it."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.graph import unique_edges
from dilo_backend.geometry.rotations import vector_to_rotation
from dilo_backend.registration.prepare import Surface

# Radians: edges within the first are parallel, and from the second on they are rivals. A pitch is about the last.
PARALLEL, APART, SPREAD = 5e-4, 0.02, 0.33
# So many parallel edges, and so many times those of any other direction, are no accident. A far pitch needs more.
MIN_EDGES, LEAD = 24, 2.5
# On a surface of area one, a shorter edge's direction is lost in rounding.
SHORTEST = 2e-3
# The edges' mean direction counts as they agree on it, between these. In full, it is about as good as the network.
COHERENCE, MEAN_SHARE = (0.0, 0.25), 0.65


def levelled(surface: Surface, own: np.ndarray, rotation: Tensor, is_head: bool) -> Tensor:
    """Return the rotation (3, 3) of the part that has the welded vertices `own`, whose left must be exact already.

    A trunk's edges follow its curves, so only on a head does their mean direction count.
    """
    clusters = surface.clusters
    vertices, faces = clusters.vertices @ rotation.numpy(), clusters.faces[own[clusters.faces].all(1)]
    if (pitch := _pitch_of_parallels(vertices, faces)) is None:
        pitch = _mean_pitch(vertices[faces]) if is_head else 0
    return rotation @ vector_to_rotation(torch.tensor([pitch, 0.0, 0.0]))


def _pitch_of_parallels(vertices: np.ndarray, faces: np.ndarray) -> float | None:
    """The pitch that many edges have exactly, if any."""
    _, back, up = np.subtract(*vertices[unique_edges(faces).T]).T
    pitches = np.sort((np.arctan2(up, back)[np.hypot(up, back) > SHORTEST] + np.pi / 4) % (np.pi / 2) - np.pi / 4)
    counts = pitches.searchsorted(pitches + PARALLEL) - pitches.searchsorted(pitches - PARALLEL)
    scores = counts * np.exp(-np.square(pitches / SPREAD) / 2)
    if scores.max(initial=0) < MIN_EDGES:
        return None
    pitch = float(pitches[scores.argmax()])
    return pitch if scores.max() >= LEAD * scores[np.abs(pitches - pitch) > APART].max(initial=0) else None


def _mean_pitch(corners: np.ndarray) -> float:
    """The circular mean of the pitch of triangles' (F, 3, 3) edges, in quarter turns, as far as they agree."""
    edges = corners - np.roll(corners, 1, axis=1)
    spans, seen = lengths(edges), edges[..., 1] + 1j * edges[..., 2]
    # A triangle's longest edge is a quad's diagonal.
    weights = (spans < spans.max(1, keepdims=True)) * np.abs(seen) ** 3 / (spans**2 + 1e-20)
    mean = (weights * np.exp(4j * np.angle(seen))).sum() / (weights.sum() + 1e-20)
    return float(MEAN_SHARE * ramp(np.abs(mean), *COHERENCE) * np.angle(mean) / 4)
