"""Skin weights for a mesh, from the network's at its samples and from the mesh's own connectivity."""

import numpy as np
from scipy import sparse

from dilo_backend.geometry.fields import closest, lengths
from dilo_backend.geometry.graph import solver
from dilo_backend.geometry.sampling import Samples
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.prepare import Surface

# Lengths are for a surface of area one. Weights are smoothed by this along the surface: 10 mm of a person.
SPREAD = 0.007
# A sample's bones must suit those within this distance along the surface, as a hand's do not suit a thigh's.
NEIGHBOURHOOD = 0.07
ROUNDS = 7
# Hidden skin may be sunk into another part and taken for that, so it has this much of a say in its neighbourhood.
HIDDEN_VOTE = 0.1
# What no sample fell on follows the surface that it is joined to, and only failing that the nearest sample.
NEAREST_TRUST = 0.01
# Bones that are this many joints apart may share a vertex. Further ones count this little.
KIN_STEPS, STRANGER = 2, 0.01
# A loose piece is rigid when this share of it follows one bone, and is on one limb when this share follows that.
RIGID_SHARE, LIMB_SHARE = 0.8, 0.7
# Weaker weights are the network's doubt, and not a blend that a rigger would paint.
MIN_WEIGHT = 0.03
# A loose piece is scenery from this share on.
LOOSE_SCENERY = 0.6


def cluster_weights(
    surface: Surface, skeleton: Skeleton, samples: Samples, areas: np.ndarray, found: np.ndarray
) -> np.ndarray:
    """Return the weights (C, K + 1) of a surface's clusters, from those `found` (S, K + 1) at samples of some areas."""
    clusters, reader = surface.clusters, surface.cluster_reader(samples).astype(np.float32)
    nearest, weak = closest(clusters.centres, samples.points)[1], NEAREST_TRUST * clusters.areas
    stand_ins = sparse.csr_array((weak, nearest, np.arange(len(weak) + 1)), (len(weak), len(found)))
    voters = sparse.csr_array(reader.T * (areas * np.where(samples.is_outer, 1, HIDDEN_VOTE)) + HIDDEN_VOTE * stand_ins)
    around, voters = clusters.spreader(voters.sum(1), NEIGHBOURHOOD), voters.astype(np.float32)
    members, kin = _kinship(skeleton)
    votes = grouped = (found := found.astype(np.float32)) @ members
    for _ in range(ROUNDS):
        support = np.square(_normalised(reader @ around(voters @ votes).astype(np.float32, "C")) @ kin)
        votes = grouped * support
    agreement = votes.sum(1)
    trusted = found * (support / agreement[:, None] @ members.T)
    # Least squares, since a plain average would blur across a low-polygon mesh's large triangles.
    # Samples that suit no bone of their neighbourhood count little, and so take its weights.
    gather, stand_ins = sparse.csr_array(reader.T * (areas * agreement)), sparse.csr_array(stand_ins * agreement)
    system = gather @ reader + sparse.diags_array(stand_ins.sum(1)) + SPREAD**2 * clusters.laplacian
    weights = solver(system)((gather + stand_ins) @ trusted).astype(np.float32, "C").clip(0)
    weights = _normalised((weights - MIN_WEIGHT * weights.max(1, keepdims=True)).clip(0))
    return _by_pieces(surface, skeleton, weights)


def near_bones(points: np.ndarray, skeleton: Skeleton, joints: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return weights (P, K + 1) by nearness to the bones alone, for joints that the network did not place itself."""
    along, offsets = tails - joints, points[:, None] - joints
    shares = (np.einsum("pkc,kc->pk", offsets, along) / np.square(along).sum(1).clip(1e-12)).clip(0, 1)
    distances = lengths(offsets - shares[..., None] * along)
    weights = (distances.min(1, keepdims=True) / distances.clip(1e-9)) ** 6 * ~skeleton.is_detail
    return _normalised(np.pad(weights, ((0, 0), (0, 1))))


def _by_pieces(surface: Surface, skeleton: Skeleton, weights: np.ndarray) -> np.ndarray:
    """A loose piece is scenery or not as a whole; a weapon stays with one limb, and a helmet with one bone."""
    clusters = surface.clusters
    pieces, count = clusters.pieces, len(skeleton)
    shares = _normalised(sparse.csr_array((clusters.areas, (pieces, np.arange(clusters.count)))) @ weights)
    weights[:, count] = 0
    if len(shares) > 1:
        limbs = np.pad(skeleton.subtrees[skeleton.limbs()], ((0, 0), (0, 1)))
        # A limb's own piece may blend into the trunk, but not into another limb.
        others = ((shares @ limbs.T > LIMB_SHARE) @ (limbs.any(0) & ~limbs))[pieces]
        weights = np.where(others, 0, weights)
    weights[:, :count] += (1e-6 * shares[:, :count]).astype(np.float32)[pieces]
    weights = _normalised(weights)
    main = shares.argmax(1)
    whole = np.where(
        main == count, shares[:, count] >= LOOSE_SCENERY, (shares.max(1) > RIGID_SHARE) & (len(shares) > 1)
    )
    return np.where(whole[pieces, None], np.eye(count + 1, dtype=np.float32)[main[pieces]], weights)


def _kinship(skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray]:
    """The bones' groups (K + 1, G), in which fingers count as their hand, and how well (G, G) they suit each other."""
    members = np.eye(len(skeleton) + 1, dtype=np.float32)
    for hand in skeleton.close_ups:
        members[:-1][skeleton.subtrees[hand]] = members[hand]
    members = members[:, members.any(0)]
    links = members.T @ (np.eye(len(members)) + np.pad(skeleton.neighbours, (0, 1))) @ members
    return members, np.where(np.linalg.matrix_power(links, KIN_STEPS) > 0, 1, STRANGER).astype(np.float32)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / np.einsum("ij->i", weights).clip(1e-30)[:, None]
