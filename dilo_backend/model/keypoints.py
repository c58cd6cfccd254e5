"""The encoders' last layers: they find keypoints among points in any order, and read both codes from them.

Max pooling keeps one point for each channel, so a PointNet places a limb only roughly. Here each keypoint pools all the
points near it, and a linear layer moves the keypoints by what they pooled: cascaded regression, as in face alignment.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from dilo_backend.model.linear import Linear

# Each layer's reach, in the distance between neighbouring keypoints. Wide ones find a limb, and narrow ones place it.
REACHES = (1.2, 0.7, 0.5, 0.4, 0.4)
# Each keypoint is joined to this many others. Edges' directions show a pose in any shape, and their lengths a shape.
EDGES = 2
# Pairs of a point and a keypoint that are taken at once: what fits a CPU's cache, and what keeps a GPU busy.
BLOCK_PAIRS = (2**17, 2**26)


def standardised(points: Tensor) -> Tensor:
    """Return points (B, V, 3) about their centroid, at unit variance. Unlike a box, it is near linear in a pose."""
    centred = points - points.mean(1, True)
    return centred / centred.std((1, 2), keepdim=True)


class Keypoints(nn.Module):
    """The keypoints are the template's vertices at `indices` (K,). Their places are K principal components."""

    indices: Tensor
    neighbours: Tensor
    spacing: Tensor

    def __init__(self, count: int, code_size: int) -> None:
        super().__init__()
        self.start = Linear(code_size, count)
        self.places = Linear(count, 3 * count)
        self.layers = nn.ModuleList(Linear(5 * count + code_size, count) for _ in REACHES[:-1])
        self.exit = Linear((7 + 4 * EDGES) * count + code_size, code_size)
        self.register_buffer("indices", torch.zeros(count, dtype=torch.long))
        self.register_buffer("neighbours", torch.zeros(count, EDGES, dtype=torch.long))
        self.register_buffer("spacing", torch.ones(()))

    def forward(self, points: Tensor, rough: Tensor) -> Tensor:
        """Return the joined codes (B, C) of `standardised` points (B, V, 3), given the PointNets' `rough` ones."""
        state = self.start(rough)
        for layer, reach in zip(self.layers, REACHES[:-1], strict=True):
            state = layer(self.layer_input(points, rough, state, reach))
        return self.exit(self.exit_input(points, rough, state))

    def layer_input(self, points: Tensor, rough: Tensor, state: Tensor, reach: float) -> Tensor:
        return torch.cat([pooled(points, self._keypoints(state), reach * self.spacing), state, rough], 1)

    def exit_input(self, points: Tensor, rough: Tensor, state: Tensor) -> Tensor:
        keypoints = self._keypoints(state)
        return torch.cat([pooled(points, keypoints, REACHES[-1] * self.spacing), self.outline(keypoints), rough], 1)

    def outline(self, keypoints: Tensor) -> Tensor:
        """Return the keypoints (B, K, 3), with their edges' directions and log lengths, flattened."""
        edges = keypoints[:, self.neighbours] - keypoints[:, :, None]
        lengths = edges.norm(dim=3, keepdim=True) + 1e-3 * self.spacing
        return torch.cat([each.flatten(1) for each in (keypoints, edges / lengths, lengths.log())], 1)

    def _keypoints(self, state: Tensor) -> Tensor:
        return self.places(state).unflatten(1, (-1, 3))


def pooled(points: Tensor, keypoints: Tensor, reach: Tensor) -> Tensor:
    """Return each keypoint's share of the points (B, V, 3) and their mean offset from it, squashed (B, 4K).

    Each point is shared among the keypoints (B, K, 3) by a Gaussian of its distance, as in a mixture's E-step.
    """
    points, keypoints = points / reach, keypoints / reach
    # With these two more coordinates, one product gives minus half of each squared distance.
    columns = torch.cat([pad(points, (0, 1), value=1.0), -points.square().sum(2, True) / 2], 2).mT.contiguous()
    rows = pad(torch.cat([keypoints, -keypoints.square().sum(2, True) / 2], 2), (0, 1), value=1.0)
    count, sums = max(BLOCK_PAIRS[not points.is_cpu] // (points.shape[1] * keypoints.shape[1]), 1), []
    for own_rows, own_columns in zip(rows.split(count), columns.split(count), strict=True):
        # The floor avoids denormal numbers, which are slow. A point that is far from every keypoint counts for none.
        weights = (own_rows @ own_columns).clamp_min_(-30).exp_()
        sums.append(own_columns[:, :4] / (weights.sum(1, True) + 1e-9) @ weights.mT)
    moments, shares = (torch.cat(sums).mT * (keypoints.shape[1] / points.shape[1])).split([3, 1], 2)
    # Unbounded, a keypoint that has lost its limb would throw all the others off, further with each layer.
    return torch.cat([((moments - keypoints * shares) / (1 + shares)).tanh(), shares / (1 + shares)], 2).flatten(1)
