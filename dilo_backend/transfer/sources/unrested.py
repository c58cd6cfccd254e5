"""A source without a rest pose: which of its frames to bind, what the others add, and which way is up."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.data.hints import Hints
from dilo_backend.geometry.axes import UP_AXES, yaw
from dilo_backend.geometry.rotations import nearest_rotation, rotate
from dilo_backend.geometry.surface import area_vectors, unit
from dilo_backend.model.rigged.binding_network import WHOLE
from dilo_backend.model.rigged.canonical import aimed
from dilo_backend.model.rigged.rigging import Rigging
from dilo_backend.registration.rig.looks import MIRROR, consensus, drawn, look
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.registration.rig.symmetry import symmetrised
from dilo_backend.registration.starts import agrees_with
from dilo_backend.transfer.sources.bones import Tracked

LOOKS_PER_FRAME = 4
# Beside a trunk that points along an axis throughout: that the lowest point stays on the plane through the origin,
# within this share of the size; and that the axis is the target's up.
FLOOR_BONUS, ON_FLOOR, TARGET_BONUS = 0.8, 0.04, 0.45


def seen_in_all_frames(rigging: Rigging, rig: Rig, frames: np.ndarray, tracked: Tracked) -> Rig:
    """Return the rig with the joints and rotations that all the frames (S, V, 3) agree on.

    One pose cannot tell a bent back from a hunched build. Each frame's answer is taken back along its bones' motion.
    """
    skeleton, mesh = rig.skeleton, rig.surface.mesh
    picks = drawn(rig.samples, rig.areas**0.5, LOOKS_PER_FRAME, WHOLE.points(rigging.network.size), seed=4)
    points, normals = [], []
    for frame in rig.surface.normalised(frames):
        for samples in (rig.samples[each] for each in picks):
            points.append(samples.reader(mesh.faces, len(frame)) @ frame)
            normals.append(
                unit(area_vectors(frame, mesh.faces[samples.triangles])) * (1 - 2 * samples.is_flipped[:, None])
            )
    turns, joints = (each.repeat_interleave(LOOKS_PER_FRAME, 0) for each in (tracked.turns, tracked.joints))
    axes = nearest_rotation((turns @ rig.rotations)[:, skeleton.trunk_bones].sum(1))
    axes[1::2] *= MIRROR
    clouds, facings = (torch.from_numpy(np.stack(each)).float() for each in (points, normals))
    looks = look(rigging, WHOLE, clouds, facings, axes)
    found, rotations = consensus(
        rig.joints + rotate(turns.mT, looks.joints - joints), turns.mT @ looks.rotations, looks.errors
    )
    found, rotations = (
        found.lerp(rig.joints, rig.sharpness),
        nearest_rotation(rotations.lerp(rig.rotations, rig.sharpness)),
    )
    # Fingers keep their place in their hand.
    for hand in skeleton.close_ups:
        fingers = skeleton.subtrees[hand] & skeleton.is_detail
        found[fingers], rotations[fingers] = (
            rig.joints[fingers],
            rotations[hand] @ rig.rotations[hand].T @ rig.rotations[fingers],
        )
    return symmetrised(rig.with_bones(found, aimed(skeleton, found, rotations)))


def world_axes(frames: np.ndarray, trunk_ups: Tensor, hints: Hints, target_up: Tensor) -> Tensor:
    """Return the left, back and up (3, 3) of the world that frames (S, V, 3) move in, given their trunks' ups (S, 3).

    The facing is the usual one for that up axis, unless the hints name another.
    """
    ups = UP_AXES[:, :, 2]
    heights = torch.from_numpy(frames) @ ups.T
    size = float(np.ptp(frames, axis=1).max())
    on_floor = (heights.amin(1).abs() < ON_FLOOR * size).float().mean(0)
    scores = (trunk_ups @ ups.T).mean(0) + FLOOR_BONUS * on_floor + TARGET_BONUS * (ups @ target_up > 0.9)
    ways = (UP_AXES[scores.argsort(descending=True), None] @ yaw(torch.arange(4) * torch.pi / 2)).flatten(0, 1).round()
    return ways[agrees_with(hints, ways)][0]
