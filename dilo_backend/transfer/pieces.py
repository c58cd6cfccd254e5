"""Tell which of a mesh's loose pieces are rigid: eyes, buckles and helmets, but not shirts or trousers."""

import numpy as np
import torch
from scipy import sparse

from dilo_backend.geometry.rotations import nearest_rotation
from dilo_backend.transfer.encode import PoseEncoder
from dilo_backend.transfer.frames import Body

# Nodes this close along the template, a hand's breadth, count as one part even if it bends there.
SMALL = 0.055
# So do nodes that turn against each other by less than this many radians, as a root mean square over poses.
STIFF = 0.17
PROBING_POSES = 64
# A piece is rigid when this share of it follows one part.
RIGID_SHARE = 0.85


def kinship(body: Body, encoder: PoseEncoder | None) -> np.ndarray:
    """Marks the pairs of nodes (N, N) that belong to one rigid part."""
    template = body.registration.template
    kin = template.node_distances[:, : template.node_count] < SMALL
    if encoder:
        turns = encoder.posed(body, encoder.model.example_deformations[:PROBING_POSES]).rotations
        # Measured from the mean, so that the pose that the mesh was registered in plays no part.
        turns = (turns @ nearest_rotation(turns.mean(0)).mT).transpose(0, 1).flatten(1)
        kin |= (torch.cdist(turns, turns) / (2 * PROBING_POSES) ** 0.5 < STIFF).cpu().numpy()
    return kin


def rigid_pieces(shares: sparse.csr_array, kin: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Which pieces (R,) are rigid, given their weights (P, N) on the nodes, and their weights (R, N) on their part."""
    support = shares @ sparse.csr_array(kin, dtype=np.float32)
    rigid = np.flatnonzero(support.max(1).toarray().ravel() > RIGID_SHARE * shares.sum(1))
    if shares.shape[0] == 1 or not len(rigid):
        return rigid[:0], shares[:0]
    kept = shares[rigid] * sparse.csr_array(kin)[support[rigid].argmax(1)]
    return rigid, sparse.csr_array(sparse.diags_array(1 / kept.sum(1)) @ kept)
