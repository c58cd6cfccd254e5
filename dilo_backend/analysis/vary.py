"""Sample and interpolate codes."""

from dataclasses import replace

import torch
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor

from dilo_backend.analysis.codes import swapped
from dilo_backend.model.dilo import Model
from dilo_backend.registration.fit import Fits

# Between poses as near as these, every blend is a likely pose too. A Gaussian would bend knees backwards.
NEAR_POSES = 64


def typical(model: Model) -> Fits:
    """Return the mean shape in the median pose, in the model's own space: Z is up, and the area is about one."""
    pose, placement = model.example_deformations.median(0).values, ([torch.eye(3).tolist()], [1], [[0, 0, 0]])
    return Fits(pose[None], model.shape_mean[None], *map(model.tensor, placement))


def sampled(model: Model, base: Fits, count: int, seed: int) -> Fits:
    """Return random codes of both kinds, distributed like the training set's, with the transform of `base`."""
    generator = torch.Generator().manual_seed(seed)
    examples = model.example_deformations.cpu()
    starts = examples[torch.randint(len(examples), (count,), generator=generator)]
    near = torch.cdist(starts, examples).topk(min(NEAR_POSES, len(examples)), largest=False).indices
    ends = examples[near[torch.arange(count), torch.randint(near.shape[1], (count,), generator=generator)]]
    deformations = starts.lerp(ends, torch.rand(count, 1, generator=generator))
    variances, directions = torch.linalg.eigh(model.shape_covariance.cpu())
    offsets = (torch.randn(count, len(variances), generator=generator) * variances.clamp_min(0).sqrt()) @ directions.T
    copies = base[torch.zeros(count, dtype=torch.long)]
    return replace(copies, deformation=model.tensor(deformations), shape=model.shape_mean + model.tensor(offsets))


def interpolated(first: Fits, second: Fits, steps: int) -> Fits:
    """Return codes in even steps from one mesh's to another's, both included. Rotations are slerped."""
    shares = torch.linspace(0, 1, steps).to(first.scale)

    def between(start: Tensor, end: Tensor) -> Tensor:
        return start[0].lerp(end[0], shares.view(-1, *[1] * (start.dim() - 1)))

    ends = Rotation.from_matrix(torch.cat([first.rotation, second.rotation]).cpu().numpy())
    turns = torch.from_numpy(Slerp([0, 1], ends)(shares.cpu().numpy()).as_matrix()).to(shares)
    return replace(Fits(*map(between, vars(first).values(), vars(second).values())), rotation=turns)


def varying(code: str, varied: Fits, base: Fits) -> Fits:
    """Return the "deformation", the "shape" or "both" of `varied`, with the rest from `base`."""
    copies = base[torch.zeros(len(varied.scale), dtype=torch.long)]
    return swapped(copies if code == "shape" else varied, copies if code == "deformation" else varied)
