"""The PointNet that predicts a code from points in any order."""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from dilo_backend.model.linear import linear

# The points whose widest features fit in a CPU's cache together.
CACHED_POINTS = 2048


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
        points = boxed(points)
        if not points.is_cpu:
            return self.head(self.pooled(self.per_point(points)).max(1).values)
        cached = max(CACHED_POINTS // points.shape[1], 1)
        if not torch.is_grad_enabled():
            peaks = [linear(self.per_point(batch), self.pooled.weight).amax(1) for batch in points.split(cached)]
            return self.head(torch.cat(peaks) + self.pooled.bias)
        # Max pooling passes gradients to one point per channel, so only those winners enter the graph.
        features = self.per_point(points)
        with torch.no_grad():
            winners = torch.cat([_winners(batch @ self.pooled.weight.T) for batch in features.split(cached)])
            winners += torch.arange(len(points), device=points.device)[:, None] * points.shape[1]
        best = features.flatten(0, 1).index_select(0, winners.flatten()).unflatten(0, winners.shape)
        return self.head((best * self.pooled.weight).sum(-1) + self.pooled.bias)


def _winners(features: Tensor) -> Tensor:
    """Return `features.argmax(1)` for (B, P, C), by the one kernel that vectorises it."""
    return max_pool2d(features[:, None].permute(0, 3, 1, 2), (1, features.shape[1]), return_indices=True)[1].flatten(1)
