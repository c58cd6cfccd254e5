"""Give pieces that lie on one another the same skin weights, so that a leg stays in its boot."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.graph import solver
from dilo_backend.geometry.sampling import Samples
from dilo_backend.geometry.surface import closest_weights, corner_matrix
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.rig.rig import SMALL_PIECE, Rig

# Lengths are for a surface of area one. A layer holds what is under it fully up to the first, and not from the second.
DEPTHS = (0.01, 0.05)
# On a finger, lengths count for so many times more.
FINGER_SCALE = 3
# Two surfaces are layers in full from this cosine between their normals.
PARALLEL = 0.7
# They are also layers only as their bones are the same or adjoin, between these chances: a hood is not on a shoulder.
RELATED = (0.5, 0.9)
# Other pieces are looked for among so many nearest of a few samples, which reaches about as deep.
COARSE, NEIGHBOURS = 3000, 12
# What agreeing with another layer counts for, beside keeping one's own weights. A change fades over this length.
STIFFNESS, FADE = 20.0, 0.012
# The same for a piece that is rigid, and too large to give way to the skin under it.
RIGID = 1e6
# Less is the solver's noise.
FAINT = 0.003


def layered(rig: Rig) -> np.ndarray:
    """Return the clusters' weights (C, K + 1), changed by the least that makes layers agree: in least squares."""
    weights, clusters, pieces = rig.weights, rig.surface.clusters, rig.surface.clusters.pieces
    if not pieces.any():
        return weights
    is_small = np.bincount(pieces, clusters.areas) < SMALL_PIECE**2
    is_rigid = np.bincount(pieces, weights.max(1) < 1) == 0
    own, other, holds = _springs(rig, ~is_rigid & ~is_small)
    holds = holds * ramp(np.vecdot(own @ weights @ _kinship(rig.skeleton), other @ weights), *RELATED)
    if rig.cloth is not None:  # It would split between the legs again.
        holds *= (1 - own @ rig.cloth) * (1 - other @ rig.cloth)
    if not holds.any():
        return weights
    pulls, is_free = sparse.csr_array((own - other).T * (STIFFNESS * holds) @ (own - other)), ~is_rigid | is_small
    masses = clusters.areas * np.where(is_free, 1, RIGID)[pieces]
    moved = np.flatnonzero((np.bincount(pieces, pulls.diagonal()) > 0)[pieces])
    system = sparse.csr_array(sparse.diags_array(masses) + FADE**2 * clusters.laplacian + pulls)
    found = weights.copy()
    found[moved] -= is_free[pieces[moved], None] * solver(system[moved][:, moved])((pulls @ weights)[moved])
    found *= found > FAINT
    return found / found.sum(1, keepdims=True)


def _springs(rig: Rig, is_skin: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
    """Pairs of places on two pieces: matrices (N, C) that read each, and the areas (N,) that they hold together.

    One of the two is marked as a skin. Other pieces that overlap are hinged, as a puppet's are.
    """
    surface, samples, clusters = rig.surface, rig.samples, rig.surface.clusters
    outer, corners = Samples.joined([surface.samples, samples]), clusters.labels[clusters.faces]
    outer = outer[outer.is_outer]
    pieces, their_pieces = (clusters.pieces[corners[each.triangles, 0]] for each in (samples, outer))
    near = their_pieces[KDTree(outer.points[:COARSE]).query(samples.points, NEIGHBOURS)[1]]
    rows, columns = np.nonzero((near != pieces[:, None]) & (is_skin[near] | is_skin[pieces, None]))
    rows, wanted = np.divmod(np.unique(rows * len(is_skin) + near[rows, columns]), len(is_skin))
    # A fourth coordinate keeps the pieces apart.
    tree, own = KDTree(np.column_stack([outer.points, 10 * their_pieces]), balanced_tree=False), samples[rows]
    other = outer[tree.query(np.column_stack([own.points, 10 * wanted]))[1]]
    triangles, reader = clusters.vertices[clusters.faces[other.triangles]], surface.cluster_reader(own)
    shares = closest_weights(own.points, triangles)
    on_fingers = reader @ (rig.weights[:, :-1] @ rig.skeleton.is_detail)
    offsets = (np.vecmat(shares, triangles) - own.points) * (1 + FINGER_SCALE * on_fingers[:, None])
    depths = np.vecdot(offsets, other.normals)
    # Layers face the same way, unlike a chin that is sunk into a chest. What is beside a piece's edge is not under it.
    parallel = ramp(np.vecdot(own.normals, other.normals), 0, PARALLEL)
    aside = lengths(offsets - depths[:, None] * other.normals) - np.abs(depths) / 2
    holds = rig.areas[rows] * parallel * ramp(np.abs(depths), *DEPTHS[::-1]) * ramp(aside, clusters.cell, 0)
    return reader, corner_matrix(corners[other.triangles], shares, clusters.count), holds


def _kinship(skeleton: Skeleton) -> np.ndarray:
    """Marks (K + 1, K + 1) the bones whose skins can be layers: those that share a joint."""
    near = np.eye(len(skeleton), dtype=bool) | skeleton.neighbours
    return np.pad(near, (0, 1)).astype(np.float32)
