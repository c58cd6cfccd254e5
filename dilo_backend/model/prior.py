"""How unusual a pair of codes is, judged by the training set's codes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dilo_backend.model.dilo import Model
from dilo_backend.once import once

# Poses are far from Gaussian as a whole, so each is judged by this many of its nearest examples.
NEIGHBOURS = 250
# Added to every variance, as a share of their mean: a few hundred examples understate the small ones.
POSE_SLACK = 0.03
# Artists' characters stray from the training set in ways that it barely varies.
SHAPE_SLACK = 0.002


@dataclass(frozen=True)
class PriorWeights:
    """What an unusual pose and an unusual shape cost, against a mean squared distance."""

    pose: float
    shape: float

    def times(self, factor: float) -> "PriorWeights":
        return PriorWeights(factor * self.pose, factor * self.shape)


def code_prior(model: Model, deformations: Tensor, prior: PriorWeights) -> tuple[Tensor, Tensor]:
    """Mean (B, C) and weighted precision (B, C, C) of a Gaussian on joined codes, near each deformation (B, Z)."""
    examples = model.example_deformations
    distinct, which = deformations.unique_consecutive(dim=0, return_inverse=True)
    distances = torch.addmm(_squared_lengths(model), distinct, examples.T, alpha=-2)
    nearest = examples[distances.topk(min(NEIGHBOURS, len(examples)), largest=False, sorted=False).indices]
    mean = nearest.mean(1)
    centred = nearest - mean[:, None]
    poses = prior.pose * _precision(centred.mT @ centred / nearest.shape[1], POSE_SLACK)
    shape = prior.shape * _precision(model.shape_covariance, SHAPE_SLACK)
    precision = torch.stack([torch.block_diag(pose, shape) for pose in poses])
    return torch.cat([mean, model.shape_mean.expand(len(mean), -1)], 1)[which], precision[which]


def overall_prior(model: Model, prior: PriorWeights) -> tuple[Tensor, Tensor]:
    """Mean (C,) and weighted precision (C, C) of one Gaussian on all joined codes."""
    examples = model.example_deformations
    # A few identities in a long code leave a covariance whose inverse is not symmetric in single precision.
    pose = prior.pose * _precision(torch.atleast_2d(examples.T.cov()).double(), POSE_SLACK)
    shape = prior.shape * _precision(model.shape_covariance.double(), SHAPE_SLACK)
    return torch.cat([examples.mean(0), model.shape_mean]), torch.block_diag(pose, shape).float()


@once
def _squared_lengths(model: Model) -> Tensor:
    return model.example_deformations.square().sum(1)


def _precision(covariance: Tensor, slack: float) -> Tensor:
    floor = slack * covariance.diagonal(dim1=-2, dim2=-1).mean(-1) + 1e-8
    floored = covariance + floor[..., None, None] * torch.eye(covariance.shape[-1]).to(covariance)
    # One by one, as a model may have codes too long for PyTorch's batched LU on several threads.
    return torch.stack([each.inverse() for each in floored.reshape(-1, *floored.shape[-2:])]).view_as(floored)
