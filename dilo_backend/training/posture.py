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


def postures(rotations: Tensor, groups: Tensor, shapes: Tensor) -> Tensor:
    """The turn (G, K, 3, 3) that each part has in all of a group's meshes, given its rotations (M, K, 3, 3).

    A group's usual turn is a noisy estimate. What its shape (G, S) predicts is kept, and of the remainder
    the share on which two halves of its meshes agree.
    """
    relative = nearest_rotation(rotations.mean(0)).mT @ rotations
    vectors = torch.from_numpy(Rotation.from_matrix(relative.flatten(0, 1).numpy()).as_rotvec()).float()
    by_group = vectors.view(len(rotations), -1).split(groups.bincount().tolist())

    def usual(halves: slice) -> Tensor:
        medians = torch.stack([torch.cat(turns.chunk(2)[halves]).quantile(0.5, 0) for turns in by_group])
        return medians - medians.mean(0)

    components = torch.linalg.qr(shapes).Q

    def unexplained(turns: Tensor) -> Tensor:
        return turns - components @ (components.T @ turns)

    whole, first, second = usual(slice(None)), usual(slice(1)), usual(slice(-1, None))
    remainder = unexplained(whole)
    agreement = (unexplained(first) * unexplained(second)).mean(0) / (remainder.square().mean(0) + 1e-12)
    posture = whole - (1 - agreement.clamp(0, 1)) * remainder
    return vector_to_rotation(posture.clamp(-MAX_POSTURE, MAX_POSTURE).unflatten(1, (-1, 3)))
