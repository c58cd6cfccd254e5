"""Non-rigid ICP, which ends every registration: from a close fit onto the surface itself."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from dilo_backend.geometry.graph import laplacian, solver
from dilo_backend.geometry.rotations import rotate
from dilo_backend.model.template import Template
from dilo_backend.registration.fit import DataTerm
from dilo_backend.registration.icp import correspondences, oriented_vertices
from dilo_backend.registration.landmarks import Guide

# The template's resistance to uneven displacement in each round.
STIFFNESS = (10.0, 4.0, 2.0, 1.0)
# A coat's thickness. What lies much further off is a prop, and is left alone.
SCALE = 0.05
SLIDING = 0.2
# What may be left of the force. The moves are then exact to far less than the samples' spacing.
TOLERANCE = 1e-5


def nonrigid_icp(vertices: Tensor, samples: Tensor, template: Template, guide: Guide) -> tuple[Tensor, float]:
    """Move vertices (V, 3) smoothly onto clothes, hair or another face. Also returns the mean gap before."""
    moved, gaps = vertices, []
    for stiffness in STIFFNESS:
        matches = correspondences(oriented_vertices(moved, template)[None], samples)
        gaps.append(float(matches.mean_gap[0]))
        moved = smooth_solution(vertices, template.edges, guide.added_to(matches.data_term(SCALE, SLIDING)), stiffness)
    return moved, gaps[0]


def smooth_solution(vertices: Tensor, edges: np.ndarray, term: DataTerm, stiffness: float) -> Tensor:
    """Return the vertices (V, 3) that minimise a data term plus a Laplacian regulariser on their displacement."""
    count = len(vertices)
    smoothness = laplacian(edges, np.full(len(edges), stiffness / count), count)
    force = (term.force[0] - rotate(term.stiffness[0], vertices)).double().cpu().numpy()
    blocks = term.stiffness[0].double().cpu().numpy()
    # A data term that is as stiff in all directions makes a system of a third of the size, which guides the whole one.
    rough = solver(smoothness + sparse.diags_array(blocks.trace(axis1=1, axis2=2) / 3))

    def operator(act: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
        return LinearOperator((force.size, force.size), lambda flat: act(flat.reshape(-1, 3)).ravel(), dtype=float)

    system = operator(lambda moves: smoothness @ moves + np.einsum("vij,vj->vi", blocks, moves))
    moves = cg(system, force.ravel(), rtol=TOLERANCE, M=operator(rough))[0]
    return vertices + torch.from_numpy(moves).to(vertices).view(-1, 3)
