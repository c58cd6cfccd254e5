"""Tell posture, which belongs to a shape, from pose.

The penalty on deformation codes asks that whatever a group's meshes share goes into its shape code.
Gradient descent gets there slowly, because a turn can move between the two codes at almost no cost.
Here it is estimated directly.
"""

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from dilo_backend.geometry.rotations import nearest_rotation, vector_to_rotation

# Radians. A group that is turned further than this throughout was captured in other poses.
MAX_POSTURE = 0.4
# In standard deviations. Less lets a small training set mistake the luck of its poses for posture.
SIGNIFICANCE = 2.0


def postures(rotations: Tensor, groups: Tensor, shapes: Tensor) -> Tensor:
    """The turn (G, K, 3, 3) that each part has in all of a group's meshes, given its rotations (M, K, 3, 3).

    A group's usual turn is a noisy estimate, and two halves of its meshes show how noisy. Of what its shape
    (G, S) predicts, and of the remainder, only as much is kept as stands clear of that noise.
    """
    relative = nearest_rotation(rotations.mean(0)).mT @ rotations
    vectors = torch.from_numpy(Rotation.from_matrix(relative.flatten(0, 1).numpy()).as_rotvec()).float()
    by_group = vectors.view(len(rotations), -1).split(groups.bincount().tolist())

    def usual(halves: slice) -> Tensor:
        medians = torch.stack([torch.cat(turns.chunk(2)[halves]).quantile(0.5, 0) for turns in by_group])
        return medians - medians.mean(0)

    whole = usual(slice(None))
    noise = (usual(slice(1)) - usual(slice(-1, None))).square().mean(0) / 4
    components = torch.linalg.qr(shapes).Q
    effects = components.T @ whole
    remainder = whole - components @ effects
    predicted = components @ (effects * _beyond_chance(effects.square(), noise, 1))
    posture = predicted + remainder * _beyond_chance(remainder.square().mean(0), noise, len(whole))
    return vector_to_rotation(posture.clamp(-MAX_POSTURE, MAX_POSTURE).unflatten(1, (-1, 3)))


def _beyond_chance(power: Tensor, noise: Tensor, samples: int) -> Tensor:
    """The share of a mean square over `samples` values that exceeds what a variance of `noise` could explain."""
    return (1 - noise * (1 + SIGNIFICANCE / samples**0.5) ** 2 / (power + 1e-12)).clamp_min(0)
