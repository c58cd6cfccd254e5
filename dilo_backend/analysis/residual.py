"""Keep what a model cannot express of a target, such as a face unlike all that it was trained on."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dilo_backend.analysis.codes import CHUNK, swapped
from dilo_backend.geometry.rotations import patch_rotations, rotate
from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.model.dilo import Model
from dilo_backend.registration.fit import Fits


@torch.no_grad()
def with_residual(model: Model, sources: Fits, targets: Fits, vertices: np.ndarray) -> Tensor:
    """Return the paper's transfer (B, V, 3), plus each target's residual rotated into the new pose.

    The residual is the true `vertices`, those that `generated_points` names, less the decoded ones. There is a target
    for each source, or one for all.
    """
    weights, nearest = model.template.sparse_patches, model.detail.neighbours[:, 0]
    blend = SparseProduct(sparse.csr_array(weights.T / weights.sum(0).clip(1e-20)[:, None]), model.device)
    patches = model.tensor(model.template.patches)
    meshes = torch.empty(len(sources.scale), *vertices.shape[1:])
    for chunk in torch.arange(len(meshes)).split(CHUNK):
        own = chunk % len(vertices)
        before, after = targets[own].vertices(model), swapped(sources[chunk], targets[own]).vertices(model)
        # Far from the origin, the patches' moments would drown in rounding.
        origin = targets.shift[own, None]
        turns = blend(patch_rotations(before - origin, after - origin, patches).flatten(2))
        residual = model.tensor(vertices[own.numpy()]) - model.detail(before)
        meshes[chunk] = (model.detail(after) + rotate(turns[:, nearest].unflatten(2, (3, 3)), residual)).cpu()
    return meshes
