"""The chances that a rig is right. docs/method.md says how they were calibrated."""

import math
from dataclasses import astuple, dataclass

import numpy as np
from scipy.special import expit
from torch import Tensor

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.graph import joined_pieces
from dilo_backend.geometry.sampling import Samples
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.looks import Looks

# The lead over the next best way of standing at which the facing is as likely wrong as right, and its scale.
EVEN_MARGIN, MARGIN_SCALE = 0.7, 0.7
# That lead grows by this times any doubt about the joints: on a strange build the network is too sure of a front.
STRANGE_MARGIN = 5.0
# The miss that the network expects of its joints at which they are as likely wrong as right; its scale is logarithmic.
# A character that stands as modelled is posed by that alone, so its joints may be less sure.
EVEN_ERROR, EVEN_ERROR_STANDING, ERROR_SCALE = 0.06, 0.083, 0.2
# From between these expected misses on, a mesh is of another kind whatever the network says of that.
ALIEN_ERROR = (0.08, 0.11)
# An arm is fused to the body when between these shares of the area follow both it and what lies beyond it.
FUSED_SHARE = (0.012, 0.03)
# Likewise a base, when these shares are scenery but in no piece of their own.
FUSED_BASE = (0.03, 0.09)
# An arm is a stump when less than this share of what can be seen lies beyond its first bone.
STUMP = 0.005
# It is inside the body when between these shares of the area go on from the stump unseen. The last is a body itself.
SUNK_SHARE, LARGEST_LIMB = (0.005, 0.015), 0.15
# A posed limb is misread when a joint strays between these distances from its skin's blend, on a surface of area one.
STRAY = (0.065, 0.105)
# Less of a blend than this, as between a robot's rigid parts, says nothing of where the joint is.
LEAST_BLEND = 2e-5
# The weight from which a cluster counts as following a bone.
FOLLOWING = 0.15


@dataclass(frozen=True)
class Confidence:
    """The chances that a mesh is of a skeleton's `kind`, that its `facing` and `joints` were found, that its arms are
    `free` of its body, that they are `clear` of its inside, and that any base is a `loose` piece.
    """

    kind: float = 1.0
    facing: float = 1.0
    joints: float = 1.0
    free: float = 1.0
    clear: float = 1.0
    loose: float = 1.0

    @property
    def overall(self) -> float:
        return math.prod(astuple(self))


def confidence(
    skeleton: Skeleton, looks: Looks, margin: float, surface: Surface, weights: np.ndarray, scenery: float
) -> Confidence:
    """Return the confidence in looks whose way of standing led by `margin`, and in a surface's weights (C, K + 1).

    `scenery` is the share of the area that the network took for it.
    """
    areas = surface.clusters.areas
    error = float(looks.errors[:, ~skeleton.is_detail, 0].mean())
    even = EVEN_ERROR_STANDING if looks.is_standing else EVEN_ERROR
    joints = float(expit(np.log(even / error) / ERROR_SCALE))
    return Confidence(
        float(looks.flags[:, 0].mean().sigmoid() * np.interp(error, ALIEN_ERROR, (1, 0))),
        float(expit((margin - EVEN_MARGIN - STRANGE_MARGIN * (1 - joints)) / MARGIN_SCALE)),
        joints,
        float(ramp(fused_share(skeleton, weights, areas), *FUSED_SHARE[::-1])),
        float(ramp(sunk_share(skeleton, surface, weights), *SUNK_SHARE[::-1])),
        float(ramp(scenery - areas @ weights[:, -1] / areas.sum(), *FUSED_BASE[::-1])),
    )


def fused_share(skeleton: Skeleton, weights: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return the share of the area that follows both a forearm or hand and something beyond that arm."""
    fused = np.zeros(len(areas), bool)
    for arm in skeleton.limbs("arm"):
        whole = weights[:, :-1] @ skeleton.subtrees[arm]
        fused |= (whole - weights[:, arm] > FOLLOWING) & (1 - whole - weights[:, skeleton.parents[arm]] > FOLLOWING)
    return areas @ fused / areas.sum()


def sunk_share(skeleton: Skeleton, surface: Surface, weights: np.ndarray) -> np.ndarray:
    """Return the share of the area that is hidden, and that goes on from where an arm is only a stump.

    Legs are left out, since a long gown hides them.
    """
    clusters, roots, seen = surface.clusters, skeleton.limbs("arm"), surface.at_samples.sum(0)
    stumps = roots[seen @ (weights[:, :-1] @ skeleton.subtrees[roots].T - weights[:, roots]) < STUMP * seen.sum()]
    if not len(stumps):
        return np.zeros(())
    sampled = surface.cluster_reader(surface.samples).sum(0) + 1e-6
    is_hidden = clusters.spread(seen, sampled, 1) < 0.5
    links = np.transpose(clusters.neighbours.nonzero())
    parts = joined_pieces(links[is_hidden[links].all(1)], clusters.count)
    shares = np.bincount(parts, clusters.areas * is_hidden) / clusters.areas.sum()
    touched = shares[np.unique(parts[weights[:, stumps].sum(1) > FOLLOWING])]
    return touched @ (touched < LARGEST_LIMB)


def agreement(skeleton: Skeleton, samples: Samples, areas: np.ndarray, skin: np.ndarray, joints: Tensor) -> float:
    """Return the chance that limbs are read right, by how near their joints are to the `skin`'s (S, K + 1) blends."""
    bones = skeleton.in_limb & ~skeleton.is_detail & skeleton.in_limb[skeleton.parents]
    beyond = skin[:, :-1] @ skeleton.subtrees[bones].T
    blends = areas[:, None] * (beyond * (1 - beyond)) ** 2
    offsets = blends.T @ samples.points - blends.sum(0)[:, None] * joints[bones].numpy()
    return float(ramp((lengths(offsets) / (blends.sum(0) + LEAST_BLEND)).max(initial=0), *STRAY[::-1]))
