"""A joint regressor, as in SMPL: each joint is a weighted mean of the template's vertices around it."""

import torch
from torch import Tensor

from dilo_backend.datasets.rigged.poses import Poser
from dilo_backend.model.rigged.mannequin import Mannequin, reposed
from dilo_backend.model.rigged.skeleton import Skeleton

# The posed characters that it is fitted to, and the nearest vertices that each joint may use.
EXAMPLES, NEIGHBOURS = 400, 160
# What a vertex is taken to be off by, as a share of its distance from the joint. This keeps weights small and near.
NOISE = 0.03


def joint_regressor(skeleton: Skeleton, mannequins: list[Mannequin]) -> Tensor:
    """Return weights (K, V), whose rows sum to one, that give the joints of mannequins of one topology in any pose."""
    count = max(EXAMPLES // len(mannequins), 1)
    vertices, joints = [], []
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for each in mannequins:
            rotations = Poser(skeleton)(torch.arange(count) % 2 == 1, torch.zeros(len(skeleton), 3))
            vertices.append(each.posed(skeleton, rotations))
            joints.append(reposed(skeleton, each.build.joints, rotations))
    first, points = mannequins[0], torch.cat(vertices).double()
    distances, near = torch.cdist(first.build.joints, first.vertices).topk(
        min(NEIGHBOURS, points.shape[1]), largest=False
    )
    regressor = torch.zeros(len(skeleton), points.shape[1])
    for bone, joint in enumerate(torch.cat(joints).unbind(1)):
        offsets = (points[:, near[bone]] - joint[:, None]).mT.flatten(0, 1)
        system = offsets.T @ offsets / len(points) + ((NOISE * distances[bone]).square() + 1e-12).diag()
        weights = torch.linalg.solve(system, system.new_ones(len(system)))
        regressor[bone, near[bone]] = (weights / weights.sum()).float()
    return regressor
