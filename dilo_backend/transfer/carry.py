"""Step 5: carry the nodes' motion onto the target's own vertices."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dilo_backend.model.dilo import Model
from dilo_backend.transfer.frames import Frames
from dilo_backend.transfer.register import Registration
from dilo_backend.transfer.weights import node_weights


class Carrier:
    """Each vertex keeps its offset from a few nodes. That is linear in the frames: one sparse product a clip."""

    def __init__(self, model: Model, target: Registration) -> None:
        nodes, weights = node_weights(target, model.template)
        chosen = torch.as_tensor(nodes, device=model.device)
        vertices = target.fit.unplaced(model.tensor(target.surface.normalised(target.surface.mesh.vertices)))[0]
        offsets = vertices[:, None] - model.generator(target.fit.deformation, target.fit.shape)[0, chosen]
        homogeneous = torch.nn.functional.pad(offsets, (0, 1), value=1.0)
        self.columns = (4 * chosen[..., None] + torch.arange(4, device=model.device)).flatten(1).int()
        self.values = (model.tensor(weights)[..., None] * homogeneous).flatten(1)

    def __call__(self, frames: Frames) -> Tensor:
        """The target's vertices (T, W, 3), in the model's space."""
        affine = torch.cat([frames.rotations, frames.positions[..., None]], -1)
        table = affine.permute(1, 3, 0, 2).flatten(0, 1).flatten(1).contiguous()
        moved = embedding_bag(self.columns, table, mode="sum", per_sample_weights=self.values)
        return moved.unflatten(1, (-1, 3)).transpose(0, 1).contiguous()
