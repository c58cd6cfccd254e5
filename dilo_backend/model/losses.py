"""The paper's losses. Sums are means here, so that weights and rates suit any number of vertices."""

import torch
from torch import Tensor

# Keeps the gradient finite where two points, or a mesh and its reconstruction, coincide.
EPSILON = 1e-10
# Codes are about ten times the size of distances; this evens the terms of equations 6 and 7.
CODE_WEIGHT = 0.2


def pairwise_loss(output: Tensor, truth: Tensor) -> Tensor:
    """Equation 8 for meshes (B, V, 3), exactly: the mean over all pairs of points. Costs V squared."""
    count = output.shape[1]
    miss = torch.cdist(output, output) - torch.cdist(truth, truth)
    return miss.square().sum((1, 2)) / (count * (count - 1))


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


def reconstruction_loss(output: Tensor, truth: Tensor) -> Tensor:
    """L_recon. The root keeps gradients from fading as the fit gets close."""
    return (sampled_pairwise_loss(output, truth) + position_loss(output, truth) + EPSILON).sqrt().mean()


def stage_one_loss(output: Tensor, truth: Tensor, deformation: Tensor, penalty: float) -> Tensor:
    """Equations 4 and 5; `output` was generated from the deformation code plus noise."""
    return reconstruction_loss(output, truth) + penalty * deformation.square().sum(1).mean()


def code_distance(predicted: Tensor, learned: Tensor) -> Tensor:
    """L_dis of equation 7."""
    return ((predicted - learned).square().mean(1) + EPSILON).sqrt().mean()


def stage_two_loss(
    output: Tensor, truth: Tensor, predicted: tuple[Tensor, Tensor], learned: tuple[Tensor, Tensor]
) -> Tensor:
    """Equations 6 and 7; `output` was generated from the predicted (deformation, shape) codes."""
    return reconstruction_loss(output, truth) + CODE_WEIGHT * sum(map(code_distance, predicted, learned))
