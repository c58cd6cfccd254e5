"""A first guess at parts, codes and skinning, read off the meshes, so that stage 1 starts near its answer."""

import numpy as np
import torch
from scipy.cluster.hierarchy import cut_tree, ward
from torch import Tensor

from dilo_backend.data.mesh import NEUTRAL
from dilo_backend.errors import InputError
from dilo_backend.geometry.rotations import patch_rotations
from dilo_backend.model.architecture import Architecture
from dilo_backend.model.dilo import Model
from dilo_backend.model.generator import BlendGenerator, SkinnedGenerator, Skinning
from dilo_backend.model.paper import PaperGenerator
from dilo_backend.model.template import Template
from dilo_backend.training.start.posture import postures
from dilo_backend.training.start.reduce import CHUNK, TrainingSet

# Enough meshes to see every joint move.
CLUSTERED_MESHES = 512
# And to see every muscle of a face, a few dozen times.
BLENDED_MESHES = 2048
RANDOM_START = 0.01

Layer = dict[str, Tensor]


@torch.no_grad()
def warm_start(model: Model, data: TrainingSet) -> tuple[Tensor, Tensor]:
    """Set the generator's linear layers, and return deformation codes per mesh and shape codes per group."""
    if isinstance(model.generator, BlendGenerator):
        return _start_blending(model.generator, model.size, data)
    if isinstance(model.generator, SkinnedGenerator):
        return _start_skinning(model.generator, model.size, data)
    return _start_plainly(model.generator, model.size, data)


@torch.no_grad()
def cold_start(model: Model, data: TrainingSet) -> tuple[Tensor, Tensor]:
    """Random codes and the mean mesh. From random points, equation 8 would mirror some limbs and not others."""
    if not isinstance(model.generator, PaperGenerator):
        raise InputError("Only the paper's networks can do without 'warm_start'; the others get their parts from it")
    model.generator.coordinates.weight *= RANDOM_START
    model.generator.coordinates.bias.copy_(data.meshes.mean(0).T.flatten())
    return (
        RANDOM_START * torch.randn(len(data.meshes), model.size.deformation_size),
        RANDOM_START * torch.randn(data.group_count, model.size.shape_size),
    )


def _start_plainly(generator: PaperGenerator, size: Architecture, data: TrainingSet) -> tuple[Tensor, Tensor]:
    """The last layer spans the meshes' principal components, and codes are those of a linear model."""
    sample = data.meshes[torch.randperm(len(data.meshes))[:CLUSTERED_MESHES]].mT.flatten(1)
    amounts, basis, mean = _principal_components(sample, generator.coordinates.in_features)
    generator.coordinates.load_state_dict({"weight": basis * amounts.std(0), "bias": mean})
    generator.exit.weight *= RANDOM_START
    return _linear_model(size, data)[0]


def _start_blending(generator: BlendGenerator, size: Architecture, data: TrainingSet) -> tuple[Tensor, Tensor]:
    codes, blends, rest = _linear_model(size, data)
    generator.blends.load_state_dict(blends)
    generator.rest.load_state_dict(rest)
    return codes


def _linear_model(size: Architecture, data: TrainingSet) -> tuple[tuple[Tensor, Tensor], Layer, Layer]:
    """Both kinds of codes, and the two layers whose sum makes meshes of them.

    A group's shape is its neutral mesh, or failing that its mean.
    """
    counts = data.groups.bincount().tolist()
    weights = torch.tensor([1.0 if name == NEUTRAL else 1e-6 for name in data.names]).split(counts)
    clips = zip(weights, data.meshes.split(counts), strict=True)
    rests = torch.stack([torch.tensordot(each / each.sum(), clip, 1) for each, clip in clips]).mT.flatten(1)
    shapes, rest_basis, rest_mean = _principal_components(rests, size.shape_size)

    def offsets(rows: Tensor) -> Tensor:
        return data.meshes[rows].mT.flatten(1) - rests[data.groups[rows]]

    sample = torch.randperm(len(data.meshes))[:BLENDED_MESHES]
    _, basis, mean = _principal_components(offsets(sample), size.deformation_size)
    deformations = torch.cat([(offsets(rows) - mean) @ basis for rows in torch.arange(len(data.meshes)).split(CHUNK)])
    return (deformations, shapes), {"weight": basis, "bias": mean}, {"weight": rest_basis, "bias": rest_mean}


def _start_skinning(generator: SkinnedGenerator, size: Architecture, data: TrainingSet) -> tuple[Tensor, Tensor]:
    skinning = generator.skinning
    weights = _part_weights(data, size.parts)
    skinning.logits.copy_((weights + 1e-4).log())
    joint_regressor = _join_parts(skinning, weights, data.template)
    reference = torch.from_numpy(data.template.vertices)
    parts = weights.square().T / weights.square().sum(0)[:, None]

    def rest_shapes(rotations: Tensor) -> Tensor:
        """Each group's meshes with their parts turned back, averaged and flattened (G, 3V)."""
        rests = torch.zeros(data.group_count, *reference.shape)
        for meshes, turns, groups in zip(
            *(each.split(CHUNK) for each in (data.meshes, rotations, data.groups)), strict=True
        ):
            unposed = skinning(
                meshes, skinning.motions(joint_regressor @ meshes, turns.mT, torch.zeros(())), slice(None)
            )
            rests.index_add_(0, groups, unposed)
        return rests.mT.flatten(1) / data.groups.bincount()[:, None]

    rotations = torch.cat([patch_rotations(reference, meshes, parts) for meshes in data.meshes.split(CHUNK)])
    rough_shapes = _principal_components(rest_shapes(rotations), size.shape_size // 2)[0]
    rotations = rotations @ postures(rotations, data.groups, rough_shapes)[data.groups].mT

    deformations, basis, mean = _principal_components(rotations[:, :, :2].flatten(1), size.deformation_size)
    generator.axes.load_state_dict({"weight": basis, "bias": mean})
    shapes, basis, mean = _principal_components(rest_shapes(rotations), size.shape_size)
    skinning.rest.load_state_dict({"weight": basis, "bias": mean})
    linear = torch.cat([basis, mean[:, None]], 1).unflatten(0, (3, -1))
    joints = torch.einsum("jv,cvs->jcs", joint_regressor, linear).flatten(0, 1)
    skinning.joints.load_state_dict({"weight": joints[:, :-1], "bias": joints[:, -1]})
    return deformations, shapes


def _part_weights(data: TrainingSet, count: int) -> Tensor:
    """Smooth weights (V, count) from clustering the patches that turn together."""
    template = data.template
    patches = torch.from_numpy(template.patches[template.coarse_nodes])
    meshes = data.meshes[torch.randperm(len(data.meshes))[:CLUSTERED_MESHES]]
    rotations = patch_rotations(torch.from_numpy(template.vertices), meshes, patches)
    labels = cut_tree(ward(rotations.transpose(0, 1).flatten(1).numpy()), [count])[:, 0]
    weights = (patches.T @ torch.eye(count)[labels]).square() + 1e-12
    return weights / weights.sum(1, keepdim=True)


def _join_parts(skinning: Skinning, weights: Tensor, template: Template) -> Tensor:
    """Put joints where parts overlap most; returns each joint's weights (J, V) on the vertices."""
    overlap = (weights.T @ weights).triu(1)
    strength, flat = overlap.flatten().topk(len(skinning.joined))
    first, second = np.divmod(flat.numpy(), len(overlap))
    parts = torch.eye(len(overlap))
    skinning.joined.copy_(parts[first] - parts[second])
    # Close each gap in proportion to the overlap, and hold the core in place.
    stiffness = strength.sqrt()[:, None]
    system = torch.cat([stiffness * skinning.joined, torch.from_numpy(template.core)[None] @ weights])
    skinning.placement.copy_(torch.linalg.pinv(system)[:, :-1] * stiffness.T)
    shared = (weights[:, first] * weights[:, second]).T
    return shared / shared.sum(1, keepdim=True).clamp_min(1e-20)


def _principal_components(rows: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Codes (M, count), basis (D, count) and mean (D,); zeros fill in where there are too few rows."""
    mean = rows.mean(0)
    directions = torch.linalg.svd(rows - mean, full_matrices=False).Vh[: min(count, len(rows) - 1)].T
    basis = torch.nn.functional.pad(directions, (0, count - directions.shape[1]))
    return (rows - mean) @ basis, basis, mean
