"""The paper's losses. Sums are means here, so that weights and rates suit any number of vertices."""

from dataclasses import dataclass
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
    """Sums the loss and its gradient over blocks of rows, so that no matrix of all distances is ever held."""

    @staticmethod
    def forward(context: Any, output: Tensor, truth: Tensor) -> Tensor:
        count = output.shape[1]
        rows = max(BLOCK_PAIRS[output.is_cuda] // count, 1)
        total, gradient = output.new_zeros(len(output)), torch.empty_like(output)
        for mesh, (points, wanted) in enumerate(zip(output.mT.contiguous(), truth.mT.contiguous(), strict=True)):
            for block in (slice(start, start + rows) for start in range(0, count, rows)):
                distances = _distances_from(points, block)
                miss = distances - _distances_from(wanted, block)
                total[mesh] += miss.square().sum()
                pull = miss.div_(distances)
                gradient[mesh, block] = pull.sum(1, keepdim=True) * points.T[block] - pull @ points.T
        pairs = count * (count - 1)
        context.save_for_backward(4 * gradient / pairs)
        return total / pairs

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        return upstream[0][:, None, None] * context.saved_tensors[0], None


def _distances_from(points: Tensor, block: slice) -> Tensor:
    """From some of the points (3, V) to all. `cdist` expands the square, and loses short distances to rounding."""
    x, y, z = (axis[block, None] - axis for axis in points)
    return x.square_().addcmul_(y, y).addcmul_(z, z).add_(EPSILON).sqrt_()


def sampled_pairwise_loss(output: Tensor, truth: Tensor) -> Tensor:
    """An unbiased estimate of `pairwise_loss` from one random partner per point. Costs V."""
    count = output.shape[1]
    partners = (torch.arange(count) + torch.randint(1, count, (count,))).remainder(count).to(output.device)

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
