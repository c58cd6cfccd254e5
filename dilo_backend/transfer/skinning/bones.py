"""Bind a target's vertices to its rig's bones."""

import numpy as np
import torch
from scipy import sparse

from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.armature import BONES_PER_VERTEX
from dilo_backend.transfer.result import Binding, Bones
from dilo_backend.transfer.skinning.pieces import RigidPieces

CAPE = "Cape"


@once
def bone_binding(rig: Rig) -> RigidPieces:
    """Return the binding whose parts are the K bones and any cape's, then the scenery, then any small loose pieces."""
    skeleton, surface, clusters = rig.skeleton, rig.surface, rig.surface.clusters
    names, parents, is_optional, weights = skeleton.names, skeleton.parents, skeleton.is_optional, rig.weights
    axes, joints, tails = rig.rotations, rig.joints, rig.tails
    if cape := rig.cape:
        names, parents, is_optional = (*names, CAPE), np.append(parents, cape.parent), np.append(is_optional, True)
        weights = np.insert(weights * (1 - cape.shares[:, None]), len(skeleton), cape.shares, 1)
        own = axes[cape.parent], torch.from_numpy(cape.joint), torch.from_numpy(cape.tail)
        axes, joints, tails = (torch.cat([old, new[None]]) for old, new in zip((axes, joints, tails), own, strict=True))
    hosts = np.append(np.arange(len(names)), -1)
    bones = Bones(names, parents, axes.numpy(), rig.to_world(tails), hosts, is_optional, rig.match)
    skin = surface.vertex_weights(weights, BONES_PER_VERTEX)
    binding = Binding(surface.mesh.vertices, rig.to_world(joints[hosts.clip(0)]), *skin, bones)
    small = np.flatnonzero(rig.is_small_piece)
    numbers = np.full(len(rig.is_small_piece), -1)
    numbers[small] = np.arange(len(small))
    sums = sparse.csr_array((clusters.areas, (clusters.pieces, np.arange(clusters.count))))[small] @ weights
    leaders = sparse.csr_array(sums / sums.sum(1, keepdims=True))
    return RigidPieces(binding, numbers[clusters.pieces[clusters.labels[clusters.twin]]], leaders)
