"""The chances that a rig is right. docs/method.md says how they were calibrated."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dilo_backend.geometry.fields import ramp
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.rig.looks import Looks

# The lead over the next best way of standing at which the facing is as likely wrong as right, and its scale.
EVEN_MARGIN, MARGIN_SCALE = 0.7, 0.7
# Likewise for the miss that the network expects of its joints; its scale is of the logarithm.
# A character that stands as modelled is posed by that alone, so its joints may be less sure.
EVEN_ERROR, EVEN_ERROR_STANDING, ERROR_SCALE = 0.06, 0.083, 0.2
# From between these expected misses on, a mesh is of another kind whatever the network says of that.
ALIEN_ERROR = (0.08, 0.11)
# An arm is fused to the body when between these shares of the area follow both it and what lies beyond it.
FUSED_SHARE = (0.012, 0.03)
# Likewise a base, when these shares are scenery but in no piece of their own.
FUSED_BASE = (0.03, 0.09)
# The weight from which a cluster counts as following a bone.
FOLLOWING = 0.15


@dataclass(frozen=True)
class Confidence:
    """The chances that a mesh is of a skeleton's `kind`, that its `facing` and `joints` were found, that its arms are
    `free` of its body, and that any base is a `loose` piece.
    """

    kind: float = 1.0
    facing: float = 1.0
    joints: float = 1.0
    free: float = 1.0
    loose: float = 1.0

    @property
    def overall(self) -> float:
        return self.kind * self.facing * self.joints * self.free * self.loose


def confidence(
    skeleton: Skeleton, looks: Looks, margin: float, weights: np.ndarray, areas: np.ndarray, scenery: float
) -> Confidence:
    """Return the confidence in looks whose way of standing led by `margin`, and in weights (C, K + 1) on areas (C,).

    `scenery` is the share of the area that the network took for it.
    """
    error = float(looks.errors[:, ~skeleton.is_detail, 0].mean())
    even = EVEN_ERROR_STANDING if looks.flags[:, 2].mean() > 0 else EVEN_ERROR
    return Confidence(
        float(looks.flags[:, 0].mean().sigmoid() * np.interp(error, ALIEN_ERROR, (1, 0))),
        float(expit((margin - EVEN_MARGIN) / MARGIN_SCALE)),
        float(expit(np.log(even / error) / ERROR_SCALE)),
        float(ramp(fused_share(skeleton, weights, areas), *FUSED_SHARE[::-1])),
        float(ramp(scenery - areas @ weights[:, -1] / areas.sum(), *FUSED_BASE[::-1])),
    )


def fused_share(skeleton: Skeleton, weights: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return the share of the area that follows both a forearm or hand and something beyond that arm."""
    fused = np.zeros(len(areas), bool)
    for arm in skeleton.limbs("arm"):
        whole = weights[:, :-1] @ skeleton.subtrees[arm]
        fused |= (whole - weights[:, arm] > FOLLOWING) & (1 - whole - weights[:, skeleton.parents[arm]] > FOLLOWING)
    return areas @ fused / areas.sum()
