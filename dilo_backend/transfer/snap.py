"""The end of every registration: from a close fit onto the surface itself."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from dilo_backend.geometry.graph import laplacian
from dilo_backend.model.template import Template
from dilo_backend.transfer.fit import Pull
from dilo_backend.transfer.landmarks import Guide
from dilo_backend.transfer.match import SAMPLES_PER_VERTEX, match, oriented_vertices

# The template's resistance to uneven displacement in each round.
STIFFNESS = (10.0, 4.0, 2.0, 1.0)
# A coat's thickness. What lies much further off is a prop, and is left alone.
REACH = 0.05
GRIP = 0.2


def snap(vertices: Tensor, samples: Tensor, template: Template, guide: Guide) -> tuple[Tensor, float]:
    """Move vertices (V, 3) smoothly onto clothes, hair or another face. Also returns the mean gap before."""
    moved, gaps = vertices, []
    for stiffness in STIFFNESS:
        matches = match(oriented_vertices(moved, template)[None], samples[None, : SAMPLES_PER_VERTEX * len(moved)])
        gaps.append(float(matches.mean_gap[0]))
        moved = yielded(vertices, template.edges, guide.added_to(matches.pull(REACH, GRIP)), stiffness)
    return moved, gaps[0]


def yielded(vertices: Tensor, edges: np.ndarray, pull: Pull, stiffness: float) -> Tensor:
    """Where vertices (V, 3) balance a pull against their resistance to uneven displacement."""
    count = len(vertices)
    smoothness = sparse.kron(laplacian(edges, np.ones(len(edges)), count), np.eye(3) * stiffness / count)
    force = pull.force[0] - (pull.stiffness[0] @ vertices[..., None])[..., 0]
    blocks = sparse.bsr_array((pull.stiffness[0].cpu().numpy(), np.arange(count), np.arange(count + 1)))
    system = splu(
        sparse.csc_array(smoothness + blocks), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    return vertices + torch.from_numpy(system.solve(force.cpu().numpy().ravel())).to(vertices).view(-1, 3)
