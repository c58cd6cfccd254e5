"""Step 5: carry the nodes' motion onto the target's own vertices."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from dilo_backend.geometry.rotations import nearest_rotation, patch_means, rotate
from dilo_backend.transfer.frames import Body, Frames
from dilo_backend.transfer.pieces import rigid_pieces
from dilo_backend.transfer.weights import bind

# Vertices moved at one time: their frames still fit in the cache when they are put in order.
BLOCK = 4096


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
        self.leaders = registration.tensor(leaders.toarray())
        self.nodes, self.hubs = target.nodes, self.leaders @ target.nodes
        places, self.blocks = torch.cat([self.nodes, self.hubs]), []
        for block in (slice(start, start + BLOCK) for start in range(0, len(vertices), BLOCK)):
            own = own_node[binding.pieces[block], None]
            chosen = torch.as_tensor(np.where(own < 0, binding.nodes[block], own), device=vertices.device)
            weights = np.where(own < 0, binding.weights[block], np.arange(chosen.shape[1]) == 0)
            offsets = pad(vertices[block, None] - places[chosen], (0, 1), value=1.0)
            columns = 4 * chosen.int()[..., None] + torch.arange(4, dtype=torch.int32, device=chosen.device)
            values = registration.tensor(weights)[..., None] * offsets
            self.blocks.append((block, columns.flatten(1), values.flatten(1)))
        self.count = len(vertices)

    def __call__(self, frames: Frames, place: Tensor | None = None) -> Tensor:
        """The target's vertices (T, W, 3) in the template's space, or where matrices (T, 3, 4) `place` that."""
        affine = torch.cat([frames.rotations, frames.positions[..., None]], -1)
        table = torch.cat([affine, self._rigid(frames)], 1).mT.flatten(1, 2)
        if place is not None:
            table = table @ place[..., :3].mT
            table[:, 3::4] += place[:, None, :, 3]
        shape, table = (len(table), self.count, 3), table.transpose(0, 1).contiguous().flatten(1)
        # NumPy asks for huge pages, which makes the first write to a large array several times faster.
        vertices = torch.from_numpy(np.empty(shape, np.float32)) if table.is_cpu else table.new_empty(shape)
        for block, columns, values in self.blocks:
            moved = embedding_bag(columns, table, mode="sum", per_sample_weights=values)
            vertices[:, block] = moved.unflatten(1, (-1, 3)).transpose(0, 1)
        return vertices

    def _rigid(self, frames: Frames) -> Tensor:
        """The frames (T, R, 3, 4) of the rigid pieces' nodes."""
        blend = patch_means(self.leaders, frames.rotations.flatten(2)).unflatten(2, (3, 3))
        positions = patch_means(self.leaders, frames.positions - rotate(frames.rotations, self.nodes))
        positions += rotate(blend, self.hubs)
        return torch.cat([nearest_rotation(blend), positions[..., None]], -1)
