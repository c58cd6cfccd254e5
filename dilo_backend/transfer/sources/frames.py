"""Local frames: a place and a rotation for each of a template's nodes, or each of a rig's bones."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dilo_backend.geometry.rotations import nearest_rotation, rotate
from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.model.dilo import Model
from dilo_backend.registration.registration import Registration


@dataclass(frozen=True)
class Frames:
    """Where each node is (T, N, 3), and how it has turned (T, N, 3, 3) since the mesh was registered."""

    positions: Tensor
    rotations: Tensor


class Patches:
    """Moves nodes (N, 3) rigidly with their patches, which weigh (N, P) points that start at `before` (P, 3).

    A patch's centre and moments are linear in the points, and so in any vertices that a `reader` (P, V) mixes them
    from: one sparse product gives them all.
    """

    def __init__(
        self, nodes: Tensor, weights: sparse.csr_array, before: np.ndarray, reader: sparse.csr_array | None = None
    ) -> None:
        centres, each = weights @ before, weights.tocoo()
        factors = np.vstack([(before[each.col] - centres[each.row]).T, np.ones(each.nnz)])
        rows = 4 * each.row + np.arange(4)[:, None]
        matrix = sparse.csr_array(
            ((each.data * factors).ravel(), (rows.ravel(), np.tile(each.col, 4))), shape=(4 * len(nodes), len(before))
        )
        self.sums = SparseProduct(matrix if reader is None else matrix @ reader, nodes.device)
        self.offsets = nodes - torch.from_numpy(centres).to(nodes)

    def __call__(self, vertices: Tensor) -> Frames:
        sums = self.sums(vertices).unflatten(1, (-1, 4))
        rotations = nearest_rotation(sums[:, :, :3].mT)
        return Frames(sums[:, :, 3] + rotate(rotations, self.offsets), rotations)


class Body:
    """The template as fitted to one mesh, in the template's space, seen as local frames.

    `moved_to` gives the frames for the template's vertices in other poses (T, V, 3).
    """

    def __init__(self, registration: Registration) -> None:
        template = registration.template
        self.registration, self.vertices = registration, registration.vertices
        self.nodes = self.vertices[: template.node_count]
        self.moved_to = Patches(self.nodes, template.sparse_patches, self.vertices.cpu().numpy())
        core = registration.tensor(template.core[: template.node_count])
        self.core = core / core.sum()
        self.still = Frames(self.nodes[None], torch.eye(3).to(core).expand(1, len(core), 3, 3))

    def decoded(self, model: Model, codes: Tensor) -> Frames:
        """Return the generator's frames for deformation codes (T, Z) and this body's own shape code."""
        return self.moved_to(model.generator(codes, self.registration.fit.shape))

    def patch_sizes(self) -> Tensor:
        patches = self.registration.tensor(self.registration.template.patches)
        return (patches * torch.cdist(patches @ self.vertices, self.vertices)).sum(1)
