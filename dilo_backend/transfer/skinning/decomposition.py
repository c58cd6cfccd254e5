"""Skinning decomposition: a tree of rigid bones that moves as a binding's many parts do.

Parts are clustered by their motion, a joint is the point that its two bones move alike, and the hierarchy is a minimum
spanning tree.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.distance import cdist

from dilo_backend.geometry.bones.hierarchy import subtrees
from dilo_backend.geometry.bones.skinning import weight_matrix
from dilo_backend.geometry.fields import closest, lengths
from dilo_backend.geometry.surface import sample_surface
from dilo_backend.transfer.result import Binding

MAX_BONES = 80
SAMPLES = 8000
# Lengths are for a surface of area one. Two bones become one if the squared error that this adds, over a power of their
# area, is less than the square of the tolerance. With the power 0 a trunk is cut into patches before a thin leg gets a
# knee, and with 1 it swallows the neck.
TOLERANCE, MASS_POWER = 0.0042, 0.75
# Radians by which any two parts are taken to turn in frames that were not seen, so that a still limb gets bones too.
UNSEEN_TURN = 0.06
# A joint leaves the border of its bones' skins once they turn against each other by about this many radians.
TELLING_TURN = 0.15
# A link across a border that is this share of the smaller bone costs as much as a joint that gapes by GAP.
NARROW_BORDER, GAP = 0.02, 0.01


@dataclass(frozen=True, eq=False)
class Decomposition:
    """K bones, each after its parent, from their `joints` to their `tails` (K, 3), and each part's bone (P,)."""

    parents: np.ndarray
    joints: np.ndarray
    tails: np.ndarray
    hosts: np.ndarray


def decomposition(binding: Binding, areas: np.ndarray, rotations: np.ndarray, positions: np.ndarray) -> Decomposition:
    """Return bones for vertices with `areas` (W,), whose parts have some `rotations` and `positions` (S, P, ...)."""
    picks, count = sample_surface(areas, SAMPLES)[0], len(binding.joints)
    centre, size = binding.rest[picks].mean(0, dtype=float), np.sqrt(areas.sum())
    points, joints, positions = ((each - centre) / size for each in (binding.rest[picks], binding.joints, positions))
    # Parts too small to matter, such as each of many rivets, go with the nearest that does.
    shares = weight_matrix(binding.parts[picks], binding.weights[picks], count) / SAMPLES
    used = np.flatnonzero(shares.sum(0) > 2 / SAMPLES)
    stand_ins = closest(joints, joints[used])[1]
    stand_ins[used] = np.arange(len(used))
    shares, turns = shares @ _one_hot(stand_ins), rotations[:, used].astype(float)

    rest = np.pad(points, ((0, 0), (0, 1)), constant_values=1)
    moments = (shares.T @ (rest[:, :, None] * rest[:, None]).reshape(-1, 16)).reshape(-1, 4, 4)
    matrices = np.concatenate([turns, positions[:, used, :, None] - turns @ joints[used, :, None]], 3).swapaxes(0, 1)
    moved = matrices @ moments[:, None]
    squares = (moved * matrices).sum((2, 3)).mean(1)
    labels = _clustered(moments, moved, squares, _touching(shares, moments[:, 3, :3] / moments[:, 3, 3:]))

    merged = _one_hot(labels).toarray()
    moments, moved = (np.tensordot(merged, each, (0, 0)) for each in (moments, moved))
    order, parents, places = _tree(shares @ merged, points, moments, moved)
    centres, numbers = (moments[:, 3, :3] / moments[:, 3, 3:])[order], order.argsort()
    # A bone ends at the joint of the child that bears the most, or else as far beyond its skin's middle.
    tails, borne = 2 * centres - places, subtrees(parents) @ moments[order, 3, 3]
    for child in borne.argsort()[:-1]:
        tails[parents[child]] = places[child]
    places, tails = ((size * each + centre).astype(np.float32) for each in (places, tails))
    return Decomposition(parents, places, tails, numbers[labels[stand_ins]])


def _one_hot(labels: np.ndarray) -> sparse.csr_array:
    return sparse.eye_array(labels.max() + 1, format="csr")[labels]


def _touching(shares: sparse.csr_array, centres: np.ndarray) -> np.ndarray:
    """Mark the pairs of parts (P, P) that share skin, and those that join loose pieces to the rest."""
    pairs = ((shares.T @ shares).toarray() > 0) | (minimum_spanning_tree(cdist(centres, centres) + 1e-9).toarray() > 0)
    return (pairs | pairs.T) & ~np.eye(len(pairs), dtype=bool)


def _rigid(moments: np.ndarray, moved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best rigid motions (..., S, 3, 4) of some skins, and the sums of squares (...) less those of `moved`.

    For homogeneous points x at rest and y in S frames, `moments` (..., 4, 4) sum x x', and `moved` sums y x'.
    """
    centres = (moments[..., 3, :3] / moments[..., 3, 3:])[..., None, None, :]
    left, _, right = np.linalg.svd(moved[..., :3] - moved[..., 3:] * centres)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    turns = left @ right
    shifts = moved[..., 3:] / moments[..., None, 3:, 3:] - turns @ centres.swapaxes(-1, -2)
    matrices = np.concatenate([turns, shifts], -1)
    return matrices, (matrices * (matrices @ moments[..., None, :, :] - 2 * moved)).sum((-2, -1)).mean(-1)


def _clustered(moments: np.ndarray, moved: np.ndarray, squares: np.ndarray, touching: np.ndarray) -> np.ndarray:
    """Return a bone (P,) for each part, by merging the neighbours that lose least by moving as one (Ward's method)."""
    moments, moved, squares, labels = moments.copy(), moved.copy(), squares.copy(), np.arange(len(moments))

    def errors(*groups: np.ndarray) -> np.ndarray:
        own, their, summed = (np.sum([each[group] for group in groups], 0) for each in (moments, moved, squares))
        spreads = np.trace(own[:, :3, :3], axis1=1, axis2=2) - np.square(own[:, 3, :3]).sum(1) / own[:, 3, 3]
        return summed + _rigid(own, their)[1] + UNSEEN_TURN**2 * spreads

    def price(one: np.ndarray, other: np.ndarray) -> None:
        masses = moments[one, 3, 3] + moments[other, 3, 3]
        costs[one, other] = costs[other, one] = (errors(one, other) - alone[one] - alone[other]) / masses**MASS_POWER

    alone, costs = errors(labels), np.full(touching.shape, np.inf)
    price(*np.triu(touching).nonzero())
    for count in range(len(labels), 1, -1):
        kept, gone = divmod(int(costs.argmin()), len(costs))
        if count <= MAX_BONES and costs[kept, gone] > TOLERANCE**2:
            break
        for sums in (moments, moved, squares):
            sums[kept] += sums[gone]
        labels[labels == gone], alone[kept] = kept, errors(np.array([kept]))[0]
        near = np.setdiff1d(np.flatnonzero(np.isfinite(costs[[kept, gone]]).any(0)), [kept, gone])
        costs[gone] = costs[:, gone] = np.inf
        price(np.full_like(near, kept), near)
    return np.unique(labels, return_inverse=True)[1]


def _tree(
    shares: np.ndarray, points: np.ndarray, moments: np.ndarray, moved: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bones (K,) from the root down, and in that order their parents (K,) and joints (K, 3)."""
    masses, matrices = moments[:, 3, 3], _rigid(moments, moved)[0]
    centres, borders = moments[:, 3, :3] / masses[:, None], len(points) * shares.T @ shares
    sums = np.stack([len(points) * (shares.T * axis) @ shares for axis in points.T], 2)
    # A loose piece has no border, and is joined at its own middle.
    smaller = np.where((masses[:, None] < masses)[..., None], centres[:, None], centres)
    middles = (sums + 1e-12 * smaller) / (borders[..., None] + 1e-12)
    relative = matrices[:, None] - matrices
    turns, gaps = relative[..., :3], relative[..., :3] @ middles[:, :, None, :, None] + relative[..., 3:]
    system = (turns.swapaxes(3, 4) @ turns).mean(2) + TELLING_TURN**2 * np.eye(3)
    shifts = -np.linalg.solve(system, (turns.swapaxes(3, 4) @ gaps).mean(2))
    left = np.sqrt(np.square(gaps + turns @ shifts[:, :, None]).sum((3, 4)).mean(2))
    widths = borders / np.minimum(masses[:, None], masses)
    costs = left + GAP * NARROW_BORDER / (widths + 1e-4) + (widths == 0) * lengths(centres[:, None] - centres)
    tree = minimum_spanning_tree(np.triu(costs + 1e-12, 1))
    # The root is the lowest bone that bears over half of the skin, from whichever bone the tree is hung.
    borne = subtrees(breadth_first_order(tree, 0, directed=False)[1].clip(-1)) @ masses
    root = int(np.where(borne > masses.sum() / 2, borne, np.inf).argmin())
    order, above = breadth_first_order(tree, root, directed=False)
    joints = np.vstack([centres[root], (middles + shifts[..., 0])[order[1:], above[order[1:]]]])
    return order, np.append(-1, order.argsort()[above[order[1:]]]), joints
