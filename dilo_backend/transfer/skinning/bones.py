"""Bind a target's vertices to its rig's bones."""

import numpy as np
from scipy import sparse

from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.armature import BONES_PER_VERTEX
from dilo_backend.transfer.result import Binding, Bones
from dilo_backend.transfer.skinning.pieces import RigidPieces


@once
def bone_binding(rig: Rig) -> RigidPieces:
    """Return the binding whose parts are the K bones, then the scenery, then any small loose pieces."""
    skeleton, surface, clusters = rig.skeleton, rig.surface, rig.surface.clusters
    hosts = np.append(np.arange(len(skeleton)), -1)
    axes, tails = rig.rotations.numpy(), rig.to_world(rig.tails)
    bones = Bones(skeleton.names, skeleton.parents, axes, tails, hosts, skeleton.is_optional, rig.match)
    joints = rig.to_world(rig.joints[hosts.clip(0)])
    binding = Binding(surface.mesh.vertices, joints, *surface.vertex_weights(rig.weights, BONES_PER_VERTEX), bones)
    small = np.flatnonzero(rig.is_small_piece)
    numbers = np.full(len(rig.is_small_piece), -1)
    numbers[small] = np.arange(len(small))
    sums = sparse.csr_array((clusters.areas, (clusters.pieces, np.arange(clusters.count))))[small] @ rig.weights
    leaders = sparse.csr_array(sums / sums.sum(1, keepdims=True))
    return RigidPieces(binding, numbers[clusters.pieces[clusters.labels[clusters.twin]]], leaders)
