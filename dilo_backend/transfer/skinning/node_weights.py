"""Smooth weights that tie a mesh's vertices to the template's nodes, following the mesh's own surface."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from dilo_backend.geometry.bones.skinning import strongest, weight_matrix
from dilo_backend.model.template import Template
from dilo_backend.once import once
from dilo_backend.registration.icp import nearest
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.votes import count_votes

# How far weights spread along a surface of area one: 16 mm of a person, as a rigger would paint.
SPREAD = 0.012
# What cannot be seen follows the surface that it is joined to, and only failing that the nearest one.
HIDDEN_TRUST = 0.01
NODES_PER_VERTEX = 10
# The solver is several times faster while its right-hand sides stay in the cache.
NODES_AT_ONCE = 16


@dataclass(frozen=True)
class NodeWeights:
    """Each vertex's nodes (W, K), their weights (W, K) and its loose piece (W,); each piece's weights (P, N)."""

    nodes: np.ndarray
    weights: np.ndarray
    pieces: np.ndarray
    piece_weights: sparse.csr_array


@once
def node_weights(registration: Registration) -> NodeWeights:
    surface, template = registration.surface, registration.template
    clusters = surface.clusters
    votes = count_votes(registration)
    ballots = sparse.eye_array(len(template.vertices), format="csr")[votes.vertices] * votes.trust[:, None]
    closest = nearest(torch.from_numpy(clusters.centres), torch.from_numpy(surface.points))
    hidden = sparse.csr_array(ballots)[closest] * (HIDDEN_TRUST * clusters.areas[:, None])
    evidence = surface.at_samples.T @ ballots / len(votes.trust) + hidden
    spread, territories = clusters.spreader(evidence.sum(1) + 1e-16, SPREAD), _territories(template)
    coarse = np.empty((clusters.count, template.node_count), np.float32)
    for at in range(0, template.node_count, NODES_AT_ONCE):
        coarse[:, at : at + NODES_AT_ONCE] = spread(evidence @ territories[:, at : at + NODES_AT_ONCE])

    nodes, weights = surface.vertex_weights(coarse, min(NODES_PER_VERTEX, template.node_count - 1))
    pieces = clusters.pieces
    piece_weights = sparse.csr_array((evidence.sum(1), (pieces, np.arange(clusters.count)))) @ weight_matrix(
        *strongest(coarse, NODES_PER_VERTEX), template.node_count
    )
    return NodeWeights(nodes, weights, pieces[clusters.labels[clusters.twin]], piece_weights)


@once
def _territories(template: Template) -> np.ndarray:
    """Each template vertex's weights (V, N) on the nodes around it."""
    weights = template.patches.T**2 + 1e-30
    return weights / weights.sum(1, keepdims=True)
