"""The network understates how far a back is bent, so a clip without a rest pose is best bound where it is straight."""

import numpy as np
import torch
from torch.nn.functional import normalize

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.rotations import patch_rotations, rotation_angle
from dilo_backend.registration.rig.rig import Rig

# Radians. A smaller gain does not repay binding another pose.
STRAIGHTER = 0.2


def straighter_pose(rig: Rig, poses: list[Mesh]) -> Mesh | None:
    """Return the pose of a rig's mesh with the straightest back, unless the rig's own is about as straight."""
    if len(poses) == 1 or rig.is_standing or not len(back := rig.skeleton.back):
        return None
    ends, probes = [0, back[-1]], rig.probes
    reader = probes.samples.reader(poses[0].faces, len(poses[0].vertices))
    frames = torch.from_numpy(np.stack([reader @ rig.surface.normalised(pose.vertices) for pose in poses])).float()
    patches = normalize(probes.weights.T[ends].square() * probes.areas, 1)
    hips, chests = (patch_rotations(probes.points, frames, patches) @ rig.rotations[ends]).unbind(1)
    bends, own = rotation_angle(hips.mT @ chests), rotation_angle(rig.rotations[0].T @ rig.rotations[back[-1]])
    return poses[int(bends.argmin())] if own - bends.min() > STRAIGHTER else None
