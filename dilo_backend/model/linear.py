"""Matrix products by the faster of PyTorch's two CPU libraries."""

import torch
from torch import Tensor, nn

# From this many multiplications on, oneDNN's speed outweighs handing it the operands.
LARGE_PRODUCT = 5_000_000


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`. MKL, the default, leaves AMD's wide registers unused and takes twice as long there."""
    training = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    suited = rows.is_cpu and rows.dtype == torch.float32 and rows.numel() * len(weight) >= LARGE_PRODUCT
    if suited and not training and torch.backends.mkldnn.is_available():
        return nn.functional.linear(rows.to_mkldnn(), weight, bias).to_dense()
    return nn.functional.linear(rows, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
