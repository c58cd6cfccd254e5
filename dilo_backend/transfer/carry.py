"""Step 5: carry the nodes' motion onto the target's own vertices."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from dilo_backend.geometry.rotations import nearest_rotation, rotate
from dilo_backend.transfer.frames import Body, Frames
from dilo_backend.transfer.pieces import rigid_pieces
from dilo_backend.transfer.weights import bind


class Carrier:
    """Each vertex keeps its offset from a few nodes. That is linear in the frames: one sparse product a clip.

    A rigid piece gets a node of its own, which follows the nodes that the piece lies on.
    """

    def __init__(self, target: Body, kin: np.ndarray) -> None:
        registration, count = target.registration, len(target.nodes)
        binding = bind(registration)
        vertices = registration.from_world(registration.surface.mesh.vertices)[0]
        rigid, leaders = rigid_pieces(binding.piece_weights, kin)
        own_node = np.full(binding.piece_weights.shape[0], -1)
        own_node[rigid] = count + np.arange(len(rigid))
        own_node = own_node[binding.pieces, None]
        chosen = torch.as_tensor(np.where(own_node < 0, binding.nodes, own_node), device=vertices.device)
        weights = np.where(own_node < 0, binding.weights, np.arange(binding.nodes.shape[1]) == 0)

        self.leaders = registration.tensor(leaders.toarray())
        self.nodes, self.hubs = target.nodes, self.leaders @ target.nodes
        offsets = pad(vertices[:, None] - torch.cat([self.nodes, self.hubs])[chosen], (0, 1), value=1.0)
        self.columns = (4 * chosen[..., None] + torch.arange(4, device=chosen.device)).flatten(1).int()
        self.values = (registration.tensor(weights)[..., None] * offsets).flatten(1)

    def __call__(self, frames: Frames) -> Tensor:
        """The target's vertices (T, W, 3), in the template's space."""
        affine = torch.cat([frames.rotations, frames.positions[..., None]], -1)
        table = torch.cat([affine, self._rigid(frames)], 1).permute(1, 3, 0, 2).flatten(0, 1).flatten(1).contiguous()
        moved = embedding_bag(self.columns, table, mode="sum", per_sample_weights=self.values)
        return moved.unflatten(1, (-1, 3)).transpose(0, 1).contiguous()

    def _rigid(self, frames: Frames) -> Tensor:
        """The frames (T, R, 3, 4) of the rigid pieces' nodes."""
        blend = (self.leaders @ frames.rotations.flatten(2)).unflatten(2, (3, 3))
        positions = self.leaders @ (frames.positions - rotate(frames.rotations, self.nodes)) + rotate(blend, self.hubs)
        return torch.cat([nearest_rotation(blend), positions[..., None]], -1)
