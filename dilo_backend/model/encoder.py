"""The PointNet that predicts a code from points in any order."""

import torch
from torch import Tensor, nn

from dilo_backend.model.linear import linear

# The point sets whose widest features fit in the cache together.
CACHED_BATCH = 8


def boxed(points: Tensor) -> Tensor:
    """Centre and scale points (B, P, 3) by their bounding box, which uneven sampling cannot shift as a centroid."""
    low, high = points.amin(1, keepdim=True), points.amax(1, keepdim=True)
    return (2 * points - low - high) * 3 / (high - low).norm(dim=-1, keepdim=True)


class Encoder(nn.Module):
    """Points (B, P, 3), roughly upright but anywhere and of any size, to codes (B, code_size)."""

    def __init__(self, code_size: int, width: int) -> None:
        super().__init__()
        self.per_point = nn.Sequential(
            nn.Linear(3, width // 8), nn.ReLU(True), nn.Linear(width // 8, width // 4), nn.ReLU(True)
        )
        self.pooled = nn.Linear(width // 4, width)
        self.head = nn.Sequential(
            nn.BatchNorm1d(width),
            nn.Linear(width, 2 * width),
            nn.BatchNorm1d(2 * width),
            nn.SiLU(),
            nn.Linear(2 * width, 2 * width),
            nn.BatchNorm1d(2 * width),
            nn.SiLU(),
            nn.Linear(2 * width, code_size),
        )

    def forward(self, points: Tensor) -> Tensor:
        features = self.per_point(boxed(points))
        if not torch.is_grad_enabled():
            peaks = torch.cat([linear(batch, self.pooled.weight).amax(1) for batch in features.split(CACHED_BATCH)])
            return self.head(peaks + self.pooled.bias)
        # Max pooling passes gradients to one point per channel, so only those winners enter the graph.
        with torch.no_grad():
            winners = (features @ self.pooled.weight.T).max(1).indices
            winners += torch.arange(len(points), device=points.device)[:, None] * points.shape[1]
        best = features.flatten(0, 1).index_select(0, winners.flatten()).unflatten(0, winners.shape)
        return self.head((best * self.pooled.weight).sum(-1) + self.pooled.bias)
