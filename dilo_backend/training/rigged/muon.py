"""The Muon optimiser (Jordan and others, 2024): momentum, with each matrix's step made nearly orthogonal.

PyTorch's own always works in bfloat16, which on most CPUs takes longer than all the rest of a training step.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.95, 0.05
# The Newton-Schulz polynomial that raises small singular values fastest, and how often it is applied.
COEFFICIENTS, STEPS = (3.4445, -4.775, 2.0315), 5
# The root mean square of a typical AdamW step, so that one rate suits both.
STEP_SIZE = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], rate: float) -> None:
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradients))
            steps = orthogonalised(gradients.lerp(momentum.lerp_(gradients, 1 - MOMENTUM), MOMENTUM))
            for matrix, step in zip(matrices, steps, strict=True):
                matrix.mul_(1 - rate * WEIGHT_DECAY).sub_(step, alpha=rate * STEP_SIZE * max(step.shape) ** 0.5)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return matrices (B, M, N) with the same singular vectors, and with singular values near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = COEFFICIENTS
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    for _ in range(STEPS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices
