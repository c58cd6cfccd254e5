"""Decode each pose with the target's shape, and add what the model could not express."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from dilo_backend.geometry.rotations import compose, rotate
from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.model.dilo import Model
from dilo_backend.model.template import Template
from dilo_backend.once import once
from dilo_backend.transfer.decoding.encoder import PoseEncoder
from dilo_backend.transfer.sources.frames import Body, Frames

# Holds a loose piece of the template where it was decoded, and is too weak to bend anything else.
ANCHORING = 1e-5


class NodeDecoder:
    """The residual is passed on as turned and stretched links between nodes, not as offsets: a turn is the
    same for any proportions, where an offset that suits a long arm would tear a short one.

    Without a model both meshes are "decoded" as they stand, and all motion is residual.
    """

    def __init__(self, model: Model | None, source: Body, target: Body) -> None:
        self.model, self.source, self.target = model, source, target
        self.encoder = PoseEncoder(model, lambda codes: source.decoded(model, codes).rotations) if model else None
        self.links, self.middles, self.integrate = _network(source.registration.template, source.nodes.device)
        self.growth = self.middles((target.patch_sizes() / source.patch_sizes())[None, :, None])

    def __call__(self, actual: Frames) -> Frames:
        source, target = self.decoded(actual)
        missed_turn = compose(actual.rotations, source.rotations.mT)
        link_turn = self.middles(missed_turn.flatten(2)).unflatten(2, (3, 3))
        own, decoded, wanted = (self.links(each.positions) for each in (actual, source, target))
        links = rotate(link_turn, wanted - self.growth * decoded) + self.growth * own
        return Frames(self.integrate(links - wanted) + target.positions, compose(missed_turn, target.rotations))

    def decoded(self, actual: Frames) -> tuple[Frames, Frames]:
        """The source and the target in the nearest poses that the model knows."""
        if not (self.model and self.encoder):
            return self.source.still, self.target.still
        codes = self.encoder(actual.positions, actual.rotations)
        return self.source.decoded(self.model, codes), self.target.decoded(self.model, codes)


class PoissonSolve:
    """From changes (T, E, 3) in links, which an `incidence` (E, N) reads, to the nodes' moves that best give them."""

    def __init__(self, incidence: sparse.csr_array, device: torch.device) -> None:
        self.pulls = SparseProduct(sparse.csr_array(incidence.T), device)
        stiffness = (incidence.T @ incidence).toarray() + ANCHORING * np.eye(incidence.shape[1])
        compliance = torch.cholesky_inverse(torch.linalg.cholesky(torch.from_numpy(stiffness))).numpy()
        # Pulls on a piece sum to zero. Left in, its huge give as a whole would only magnify their rounding.
        pieces = connected_components(stiffness, directed=False)[1]
        together = pieces[:, None] == pieces
        compliance -= together / (ANCHORING * together.sum(1))
        self.compliance = torch.as_tensor(compliance, dtype=torch.float32, device=device)

    def __call__(self, changes: Tensor) -> Tensor:
        pulls = self.pulls(changes).permute(1, 2, 0)
        return (self.compliance @ pulls.flatten(1)).view_as(pulls).permute(2, 0, 1)


@once
def _network(template: Template, device: torch.device) -> tuple[SparseProduct, SparseProduct, PoissonSolve]:
    """What takes the difference along each link, the mean of its ends, and the way back from differences."""
    nodes: Any = sparse.eye_array(template.node_count, format="csr")
    first, second = (nodes[ends] for ends in template.links.T)
    return (
        SparseProduct(first - second, device),
        SparseProduct((first + second) / 2, device),
        PoissonSolve(first - second, device),
    )
