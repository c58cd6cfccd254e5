"""An encoder for meshes in the template's order, which reads both codes from some of their vertices.

A PointNet must first work out which point is which, and max pooling places a limb only roughly. All meshes of a data
set share one order, so that need not be guessed.
"""

import torch
from torch import Tensor, nn

from dilo_backend.model.linear import Linear

# Each keypoint is joined to this many others. Edges' directions show a pose in any shape, and their lengths a shape.
EDGES = 2
# At unit variance: an edge that closes, as between two lips, keeps this length.
SHORTEST = 1e-4


class Keypoints(nn.Module):
    """The keypoints are the template's vertices at `indices` (K,), each with edges to its `neighbours` (K, E)."""

    indices: Tensor
    neighbours: Tensor

    def __init__(self, count: int, code_size: int) -> None:
        super().__init__()
        self.exit = Linear((3 + 4 * EDGES) * count, code_size)
        self.register_buffer("indices", torch.zeros(count, dtype=torch.long))
        self.register_buffer("neighbours", torch.zeros(count, EDGES, dtype=torch.long))

    def forward(self, vertices: Tensor) -> Tensor:
        """Return the joined codes (B, C) of the template's upright vertices (B, V, 3), anywhere and of any size."""
        return self.exit(self.features(vertices[:, self.indices]))

    def features(self, keypoints: Tensor) -> Tensor:
        """Return keypoints (B, K, 3) at unit variance, with their edges' directions and log lengths, flattened."""
        centred = keypoints - keypoints.mean(1, True)
        points = centred / centred.std((1, 2), keepdim=True)
        edges = points[:, self.neighbours] - points[:, :, None]
        lengths = edges.norm(dim=3, keepdim=True) + SHORTEST
        return torch.cat([each.flatten(1) for each in (points, edges / lengths, lengths.log())], 1)
