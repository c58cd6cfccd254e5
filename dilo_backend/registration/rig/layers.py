"""Give pieces that lie on one another the same skin weights, so that a leg stays in its boot."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.graph import solver
from dilo_backend.geometry.sampling import Samples
from dilo_backend.geometry.surface import closest_weights, corner_matrix
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.rig import SMALL_PIECE, Rig

# Lengths are for a surface of area one. A layer holds what is under it fully up to the first, and not from the second.
DEPTHS = (0.01, 0.05)
# Two surfaces are layers in full from this cosine between their normals.
PARALLEL = 0.7
# They are also layers only as their bones are the same or adjoin, between these chances: a hood is not on a shoulder.
RELATED = (0.5, 0.9)
# Other pieces are looked for among so many nearest of a few samples, which reaches about as deep.
COARSE, NEIGHBOURS = 3000, 12
# What agreeing with another layer counts for, beside keeping one's own weights. A change fades over this length.
STIFFNESS, FADE = 100.0, 0.012
# The same for a piece that is rigid, and too large to give way to the skin under it.
RIGID = 1e6
# Less is the solver's noise.
FAINT = 0.003


def layered(rig: Rig) -> np.ndarray:
    """Return the clusters' weights (C, K + 1), changed by the least that makes layers agree: in least squares."""
    weights, clusters, pieces = rig.weights, rig.surface.clusters, rig.surface.clusters.pieces
    is_rigid = np.bincount(pieces, weights.max(1) < 1) == 0
    if is_rigid.size == 1:
        return weights
    own, other, holds = _springs(rig.surface, rig.samples, is_rigid)
    holds = holds * ramp(np.vecdot(own @ weights @ _kinship(rig.skeleton), other @ weights), *RELATED)
    if rig.cloth is not None:  # It would split between the legs again.
        holds *= (1 - own @ rig.cloth) * (1 - other @ rig.cloth)
    pulls = sparse.csr_array((own - other).T * (STIFFNESS * holds / len(rig.samples.points)) @ (own - other))
    is_free = ~is_rigid | (np.bincount(pieces, clusters.areas) < SMALL_PIECE**2)
    masses = clusters.areas * np.where(is_free, 1, RIGID)[pieces]
    moved = np.flatnonzero((np.bincount(pieces, pulls.diagonal()) > 0)[pieces])
    if not len(moved):
        return weights
    system = sparse.csr_array(sparse.diags_array(masses) + FADE**2 * clusters.laplacian + pulls)
    found = weights.copy()
    found[moved] -= is_free[pieces[moved], None] * solver(system[moved][:, moved])((pulls @ weights)[moved])
    found *= found > FAINT
    return found / found.sum(1, keepdims=True)


def _springs(
    surface: Surface, samples: Samples, is_rigid: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
    """Pairs of places on two pieces, not both rigid: matrices (N, C) that read each, and how firmly (N,) they hold."""
    clusters, outer = surface.clusters, Samples.joined([surface.samples, samples])
    outer, corners = outer[outer.is_outer], clusters.labels[clusters.faces]
    pieces, their_pieces = (clusters.pieces[corners[each.triangles, 0]] for each in (samples, outer))
    near = their_pieces[KDTree(outer.points[:COARSE]).query(samples.points, NEIGHBOURS)[1]]
    rows, columns = np.nonzero((near != pieces[:, None]) & ~(is_rigid[near] & is_rigid[pieces, None]))
    rows, wanted = np.divmod(np.unique(rows * len(is_rigid) + near[rows, columns]), len(is_rigid))
    # A fourth coordinate keeps the pieces apart.
    tree, own = KDTree(np.column_stack([outer.points, 10 * their_pieces]), balanced_tree=False), samples[rows]
    other = outer[tree.query(np.column_stack([own.points, 10 * wanted]))[1]]
    triangles = clusters.vertices[clusters.faces[other.triangles]]
    shares = closest_weights(own.points, triangles)
    offsets = np.vecmat(shares, triangles) - own.points
    depths = np.vecdot(offsets, other.normals)
    # Layers face the same way, unlike a chin that is sunk into a chest. What is beside a piece's edge is not under it.
    parallel = ramp(np.vecdot(own.normals, other.normals), 0, PARALLEL)
    aside = lengths(offsets - depths[:, None] * other.normals) - np.abs(depths) / 2
    holds = parallel * ramp(np.abs(depths), *DEPTHS[::-1]) * ramp(aside, clusters.cell, 0)
    return surface.cluster_reader(own), corner_matrix(corners[other.triangles], shares, clusters.count), holds


def _kinship(skeleton: Skeleton) -> np.ndarray:
    """Marks (K + 1, K + 1) the bones whose skins can be layers: those that share a joint."""
    near = np.eye(len(skeleton), dtype=bool) | skeleton.neighbours
    return np.pad(near, (0, 1)).astype(np.float32)
