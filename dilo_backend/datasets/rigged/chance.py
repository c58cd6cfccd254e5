"""Random numbers that are made on the training device, and that no step has to wait for."""

import torch
from torch import Tensor, nn


class Chance(nn.Module):
    """A module whose tables, and whose random numbers, are on the device that it was moved to."""

    anchor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.table("anchor", 0.0)

    def table(self, name: str, values: object) -> None:
        tensor = torch.as_tensor(values)
        self.register_buffer(name, tensor.float() if tensor.is_floating_point() else tensor)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self.anchor.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.anchor.device)

    def sometimes(self, chance: float | Tensor, *shape: int) -> Tensor:
        return self.uniform(*shape) < chance

    def within(self, ranges: Tensor, count: int) -> Tensor:
        """Return values (count, N, 3) between the ends of ranges (N, 2, 3)."""
        return ranges[:, 0].lerp(ranges[:, 1], self.uniform(count, len(ranges), 3))

    def draw(self, odds: Tensor, count: int) -> Tensor:
        """Return `count` indices (B, count) into each row of odds (B, N), with replacement."""
        total = odds.cumsum(1)
        return torch.searchsorted(total, (1 - self.uniform(len(odds), count)) * total[:, -1:]).clamp_max(
            odds.shape[1] - 1
        )


def pick(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[b, indices[b]]` for each row b of a table (B, N, ...) and indices (B, ...)."""
    return table[torch.arange(len(table), device=table.device).view(-1, *[1] * (indices.ndim - 1)), indices]
