"""Swing a cape back, by the least that keeps the legs from coming through it."""

import numpy as np

from dilo_backend.geometry.fields import ramp
from dilo_backend.transfer.passes.stage import Actor, Patch, Poses, Seen, Skinning
from dilo_backend.transfer.passes.vectors import IDENTITY, rotations_by

# In leg lengths: the room behind a leg.
CLEARANCE = 0.04
# In the cape's lengths from its joint. A leg pushes between the first two, and lets go gradually beyond the hem.
ONSET, HEM = (0.1, 0.3), (1.0, 1.6)
# Radians. A leg that has gone on over the back no longer pushes.
OVERHEAD = (2.0, 2.8)


class CapeSwing:
    """Adds the pose of the target's cape, as one more bone, so it comes after the other passes."""

    def __init__(self, target: Actor) -> None:
        cape, skeleton = target.rig.cape, target.skeleton
        assert cape
        self.parent = cape.parent
        self.legs = Skinning(target, target.outline[target.outline.on(skeleton.in_limb & ~skeleton.in_arm)])
        carried = np.eye(len(skeleton), dtype=np.float32)[[cape.parent] * 2]
        self.ends = Skinning(target, Patch(np.stack([cape.joint, cape.tail]), carried))
        _, back, up = np.diff(self.ends(target.reference)[0])[:, 0]
        self.length, self.angle = np.hypot(back, up), np.arctan2(back, -up)
        # A cape stays as it was modelled, even where it is nearer to a leg than this pass would allow.
        self.modelled = self._needed(target.reference, self.ends(target.reference)[..., :1])

    def __call__(self, source: Seen, target: Poses) -> Poses:
        joints = self.ends(target)[..., :1]
        angles = np.maximum(self._needed(target, joints) - self.modelled, 0)
        # Its square sets the cape off gently.
        swings = rotations_by((np.square(angles) / (angles + CLEARANCE))[:, None] * IDENTITY[0])
        rotations = (target.rotations[:, self.parent] @ swings)[:, None]
        return Poses(np.concatenate([target.rotations, rotations], 1), np.concatenate([target.joints, joints.mT], 1))

    def _needed(self, poses: Poses, joints: np.ndarray) -> np.ndarray:
        """The angles (T,) about the cape's joints (T, 3, 1) that clear the legs."""
        _, back, up = (poses.rotations[:, self.parent].mT @ (self.legs(poses) - joints)).swapaxes(0, 1)
        reaches, angles = np.hypot(back, up) / self.length, np.arctan2(back + CLEARANCE, -up)
        pushes = ramp(reaches, *ONSET) * ramp(reaches, *HEM[::-1]) * ramp(angles, *OVERHEAD[::-1])
        return (pushes * (angles - self.angle)).max(1, initial=0)
