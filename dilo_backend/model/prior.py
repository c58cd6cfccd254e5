"""How unusual a pair of codes is, judged by the training set's codes."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from dilo_backend.model.dilo import Model

# Poses are far from Gaussian as a whole, so each is judged by this many of its nearest examples.
NEIGHBOURS = 250
# Added to every variance, as a share of their mean: a few hundred examples understate the small ones.
POSE_SLACK = 0.03
# Artists' characters stray from the training set in ways that it barely varies.
SHAPE_SLACK = 0.002
# Enough examples to see where poses crowd, and the share of them that counts as usual.
SURVEYED_POSES = 1024
USUAL_SHARE = 0.15
# A quarter of the body model's examples stand, and artists' standing poses stray a little beyond those.
NEAR_USUAL = 0.33
# Two standard deviations are past the most extreme training shapes.
SHAPE_DEVIATIONS = (-1.8, -0.9, 0.0, 0.9, 1.8)
# What never changes about a trained model is kept for this many, which is more than a backend loads.
MODELS_KEPT = 4


@dataclass(frozen=True)
class Caution:
    """What an unusual pose and an unusual shape cost, against a mean squared distance."""

    pose: float
    shape: float

    def times(self, factor: float) -> "Caution":
        return Caution(factor * self.pose, factor * self.shape)


def code_prior(model: Model, deformations: Tensor, caution: Caution) -> tuple[Tensor, Tensor]:
    """Mean (B, C) and weighted precision (B, C, C) of a Gaussian on joined codes, near each deformation (B, Z)."""
    examples = model.example_deformations
    distinct, which = deformations.unique_consecutive(dim=0, return_inverse=True)
    distances = torch.addmm(_squared_lengths(model), distinct, examples.T, alpha=-2)
    nearest = examples[distances.topk(min(NEIGHBOURS, len(examples)), largest=False, sorted=False).indices]
    mean = nearest.mean(1)
    centred = nearest - mean[:, None]
    poses = caution.pose * _precision(centred.mT @ centred / nearest.shape[1], POSE_SLACK)
    shape = caution.shape * _precision(model.shape_covariance, SHAPE_SLACK)
    precision = torch.stack([torch.block_diag(pose, shape) for pose in poses])
    return torch.cat([mean, model.shape_mean.expand(len(mean), -1)], 1)[which], precision[which]


def overall_prior(model: Model, caution: Caution) -> tuple[Tensor, Tensor]:
    """Mean (C,) and weighted precision (C, C) of one Gaussian on all joined codes."""
    examples = model.example_deformations
    # A few identities in a long code leave a covariance whose inverse is not symmetric in single precision.
    pose = caution.pose * _precision(torch.atleast_2d(examples.T.cov()).double(), POSE_SLACK)
    shape = caution.shape * _precision(model.shape_covariance.double(), SHAPE_SLACK)
    return torch.cat([examples.mean(0), model.shape_mean]), torch.block_diag(pose, shape).float()


@lru_cache(MODELS_KEPT)
def crowded_poses(model: Model) -> Tensor:
    """The example codes (K, Z) that have the closest neighbours: for bodies, standing poses."""
    examples = model.example_deformations[:SURVEYED_POSES]
    crowding = torch.cdist(examples, examples).topk(len(examples) // 50 + 2, largest=False).values[:, -1]
    return examples[crowding <= crowding.quantile(USUAL_SHARE)]


@lru_cache(MODELS_KEPT)
def usual_poses(model: Model) -> Tensor:
    """Three codes (3, Z) from across the crowded poses: for bodies, a T-pose to hanging arms."""
    crowded = crowded_poses(model)
    along = crowded @ torch.linalg.svd(crowded - crowded.mean(0), full_matrices=False).Vh[0]
    order = along.argsort()
    return crowded[order[[0, len(order) // 2, -1]]]


def is_usual(model: Model, deformation: Tensor) -> bool:
    """Whether a code (1, Z) is nearer to one of the `usual_poses` than most examples are."""
    distances = torch.cdist(torch.cat([deformation, model.example_deformations]), usual_poses(model)).amin(1)
    return bool(distances[0] < distances.quantile(NEAR_USUAL))


def contrasting_shapes(model: Model) -> Tensor:
    """Shape codes (K, S) along the direction in which shapes differ most: for bodies, adults to toys."""
    variances, directions = torch.linalg.eigh(model.shape_covariance)
    return model.shape_mean + model.tensor(SHAPE_DEVIATIONS)[:, None] * variances[-1].sqrt() * directions[:, -1]


@lru_cache(MODELS_KEPT)
def _squared_lengths(model: Model) -> Tensor:
    return model.example_deformations.square().sum(1)


def _precision(covariance: Tensor, slack: float) -> Tensor:
    floor = slack * covariance.diagonal(dim1=-2, dim2=-1).mean(-1) + 1e-8
    floored = covariance + floor[..., None, None] * torch.eye(covariance.shape[-1]).to(covariance)
    # One by one, as a model may have codes too long for PyTorch's batched LU on several threads.
    return torch.stack([each.inverse() for each in floored.reshape(-1, *floored.shape[-2:])]).view_as(floored)
