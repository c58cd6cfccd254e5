"""Bind a target's vertices to the template's nodes."""

import numpy as np
import torch
from scipy import sparse

from dilo_backend.geometry.rotations import nearest_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.result import Binding
from dilo_backend.transfer.skinning.node_weights import node_weights
from dilo_backend.transfer.skinning.pieces import RigidPieces
from dilo_backend.transfer.sources.frames import Body

# Nodes this close along the template, a hand's breadth, count as one rigid part even if it bends there.
SMALL = 0.055
# So do nodes that turn against each other by less than this many radians, as a root mean square over poses.
STIFF = 0.17
PROBING_POSES = 64
# A piece is rigid when this share of it follows one part.
RIGID_SHARE = 0.85


def node_binding(target: Body, model: Model | None) -> RigidPieces:
    """Return the binding whose parts are the nodes, and then the loose pieces that lie on one rigid part."""
    registration = target.registration
    own = node_weights(registration)
    joints = registration.to_world(target.nodes).cpu().numpy()
    rigid, leaders = _rigid_pieces(own.piece_weights, _rigid_pairs(target, model))
    numbers = np.full(own.piece_weights.shape[0], -1)
    numbers[rigid] = np.arange(len(rigid))
    return RigidPieces(
        Binding(registration.surface.mesh.vertices, joints, own.nodes, own.weights), numbers[own.pieces], leaders
    )


def _rigid_pairs(body: Body, model: Model | None) -> np.ndarray:
    """Marks the pairs of nodes (N, N) that belong to one rigid part."""
    template = body.registration.template
    pairs = template.node_distances[:, : template.node_count] < SMALL
    if model:
        turns = body.decoded(model, model.example_deformations[:PROBING_POSES]).rotations
        # Measured from the mean, so that the pose that the mesh was registered in plays no part.
        turns = (turns @ nearest_rotation(turns.mean(0)).mT).transpose(0, 1).flatten(1)
        pairs |= (torch.cdist(turns, turns) / (2 * PROBING_POSES) ** 0.5 < STIFF).cpu().numpy()
    return pairs


def _rigid_pieces(shares: sparse.csr_array, pairs: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Which pieces (R,) are rigid, given their weights (P, N) on the nodes, and their weights (R, N) on their part."""
    support = shares @ sparse.csr_array(pairs, dtype=np.float32)
    rigid = np.flatnonzero(support.max(1).toarray().ravel() > RIGID_SHARE * shares.sum(1))
    if shares.shape[0] == 1 or not len(rigid):
        return rigid[:0], shares[:0]
    kept = shares[rigid] * sparse.csr_array(pairs)[support[rigid].argmax(1)]
    return rigid, sparse.csr_array(sparse.diags_array(1 / kept.sum(1)) @ kept)
