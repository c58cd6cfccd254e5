"""Learn how every vertex of the training meshes follows the template."""

import numpy as np
import torch

from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.split import some
from dilo_backend.model.detail import Detail
from dilo_backend.model.template import Template

NEIGHBOURS = 10
# Neighbours are those that stay near in this many meshes, so a hand by the hip has none on the hip.
COMPARED_MESHES, FITTED_MESHES = 16, 128
# As a share of the neighbours' spread. Less gives large weights, which would magnify the generator's errors.
RIDGE = 1e-3
CHUNK = 512


def learn_detail(groups: Groups, rows: np.ndarray, template: Template) -> Detail:
    chosen = some(rows, FITTED_MESHES)
    meshes = torch.from_numpy(groups.take(chosen) / groups.sizes[chosen, None, None])
    meshes = (meshes - meshes.mean(1, keepdim=True))[
        torch.from_numpy(np.random.default_rng(0).permutation(len(chosen)))
    ]
    tracks = meshes.transpose(0, 1).flatten(1).double()
    coarse, compared = tracks[template.indices], slice(3 * COMPARED_MESHES)
    count = NEIGHBOURS if len(coarse) < len(tracks) else 1
    neighbours, weights = [], []
    for fine in tracks.split(CHUNK):
        near = torch.cdist(fine[:, compared], coarse[:, compared]).topk(count, largest=False).indices
        nearest = coarse[near[:, :1]]
        arms = coarse[near[:, 1:]] - nearest
        gram = arms @ arms.mT
        diagonal = gram.diagonal(dim1=1, dim2=2)
        diagonal += RIDGE * diagonal.mean(1, keepdim=True)
        shares = torch.linalg.solve(gram, arms @ (fine[:, None] - nearest).mT)[..., 0]
        neighbours.append(near)
        weights.append(torch.cat([1 - shares.sum(1, keepdim=True), shares], 1))
    return Detail(
        torch.cat(neighbours).int().numpy(), torch.cat(weights).float().numpy(), groups.faces.astype(np.int32)
    )
