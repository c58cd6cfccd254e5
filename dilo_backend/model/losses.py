"""The paper's losses. Sums are means here, so that weights and rates suit any number of vertices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

# Keeps the gradient finite where two points, or a mesh and its reconstruction, coincide.
EPSILON = 1e-10
# Codes are about ten times the size of distances; this evens the terms of equations 6 and 7.
CODE_WEIGHT = 0.2
# Pairs taken at once by the exact loss: what fits a CPU's cache, and what keeps a GPU busy.
BLOCK_PAIRS = (2**16, 2**25)


def pairwise_loss(output: Tensor, truth: Tensor) -> Tensor:
    """Equation 8 for meshes (B, V, 3), exactly: the mean over all pairs of points. Costs V squared in time only."""
    return _AllPairs.apply(output, truth)


class _AllPairs(torch.autograd.Function):
    """Sums the loss and its gradient row by row, so that no matrix of all distances is ever held."""

    @staticmethod
    def forward(context: Any, output: Tensor, truth: Tensor) -> Tensor:
        both, count = torch.cat([output.mT, truth.mT], 1).detach().contiguous(), output.shape[1]
        # Compiled, all pairs are one kernel. That takes Triton, which PyTorch for Windows comes without.
        if both.is_cuda and find_spec("triton"):
            sums = _compiled_pair_sums()(both, both)
        else:
            rows = max(BLOCK_PAIRS[not both.is_cpu] // count, 1)
            sums = torch.stack([torch.cat([_pair_sums(block, mesh) for block in mesh.split(rows, 1)]) for mesh in both])
        pairs = count * (count - 1)
        context.save_for_backward(4 * sums[..., 1:] / pairs)
        return sums[..., 0].sum(1) / pairs

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        return upstream[0][:, None, None] * context.saved_tensors[0], None


def _pair_sums(some: Tensor, every: Tensor) -> Tensor:
    """Return each point's squared misses and their gradient (..., P, 1 + 3), summed over every other point.

    Points (..., 6, P) have the output's coordinates and then the truth's. `cdist` would expand the squares, and lose
    short distances to rounding.
    """
    x, y, z, u, v, w = (some[..., axis, :, None] - every[..., axis, None, :] for axis in range(6))
    square, true = ((a * a).addcmul_(b, b).addcmul_(c, c).add_(EPSILON) for a, b, c in ((x, y, z), (u, v, w)))
    inverse = square.rsqrt()
    miss = square.mul_(inverse).sub_(true.sqrt_())
    pull = inverse.mul_(miss)
    return torch.stack([each.sum(-1) for each in (miss * miss, x.mul_(pull), y.mul_(pull), z.mul_(pull))], -1)


@cache
def _compiled_pair_sums() -> Callable[[Tensor, Tensor], Tensor]:
    return torch.compile(_pair_sums, dynamic=False)


def sampled_pairwise_loss(output: Tensor, truth: Tensor) -> Tensor:
    """An unbiased estimate of `pairwise_loss` from one random partner per point. Costs V."""
    count, device = output.shape[1], output.device
    # No point is the partner of two, so a GPU sums the gradient in a fixed order.
    partners = (torch.arange(count, device=device) + torch.randint(1, count, (1,), device=device)).remainder(count)

    def distances(points: Tensor) -> Tensor:
        return ((points.mT - points.mT.index_select(2, partners)).square().sum(1) + EPSILON).sqrt()

    return (distances(output) - distances(truth)).square().mean(1)


def position_loss(output: Tensor, truth: Tensor) -> Tensor:
    """Mean squared distance per mesh. It pins the place, orientation and handedness that equation 8 ignores."""
    return (output - truth).square().sum((1, 2)) / output.shape[1]


@dataclass(frozen=True)
class Objective:
    """The paper's is exact and plain: equation 8 alone, with squared distances between codes."""

    exact: bool = False
    plain: bool = False


DEFAULT = Objective()


def reconstruction_loss(output: Tensor, truth: Tensor, objective: Objective = DEFAULT) -> Tensor:
    """L_recon. The root keeps gradients from fading as the fit gets close."""
    pairs = (pairwise_loss if objective.exact else sampled_pairwise_loss)(output, truth)
    return (pairs if objective.plain else (pairs + position_loss(output, truth) + EPSILON).sqrt()).mean()


def stage_one_loss(
    output: Tensor, truth: Tensor, deformation: Tensor, penalty: float, objective: Objective = DEFAULT
) -> Tensor:
    """Equations 4 and 5; `output` was generated from the deformation code plus noise."""
    return reconstruction_loss(output, truth, objective) + penalty * deformation.square().sum(1).mean()


def code_distance(predicted: Tensor, learned: Tensor, objective: Objective) -> Tensor:
    """L_dis of equation 7."""
    squared = (predicted - learned).square().mean(1)
    return squared.mean() if objective.plain else CODE_WEIGHT * (squared + EPSILON).sqrt().mean()


def stage_two_loss(
    output: Tensor,
    truth: Tensor,
    predicted: tuple[Tensor, Tensor],
    learned: tuple[Tensor, Tensor],
    objective: Objective,
) -> Tensor:
    """Equations 6 and 7; `output` was generated from the predicted (deformation, shape) codes."""
    distances = (code_distance(*codes, objective) for codes in zip(predicted, learned, strict=True))
    return reconstruction_loss(output, truth, objective) + sum(distances)
