"""The few points that stand for a character's arms."""

import numpy as np

from dilo_backend.geometry.fields import lengths
from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.passes.arm_chains import HAND, SEGMENTS, segments_of
from dilo_backend.transfer.passes.stage import Actor, Patch, Poses, Skinning, outline_of

# For each segment: the points that meet the body, and those that meet the floor.
POINTS, FLOOR_POINTS = (8, 14, 14), 64
OWNERS = SEGMENTS.repeat(POINTS)
ON_HAND = slice(sum(POINTS[:HAND]), sum(POINTS))
# So many points of a hand have its fingertips among them, which the few for each step may not.
HAND_POINTS = 40
# The mean of each segment's points.
MIDDLES = ((OWNERS[:, None] == SEGMENTS) / POINTS).astype(np.float32)
# In arm lengths from the wrist. What lies further is a weapon, which would lever the arm about.
HAND_REACH = 0.7


class ArmSkin:
    """Points of a character's A arms, as shares of its `height`. Those of the skin belong to the segments `OWNERS`."""

    def __init__(self, actor: Actor) -> None:
        self.actor, self.bones = actor, actor.skeleton.limb_bones("arm")
        self.height = float(np.ptp(actor.standing[2]))
        self._skin, self._hands, self._outline = (Skinning(actor, each) for each in _patches(actor.bound))

    def skin(self, poses: Poses) -> np.ndarray:
        """Return the points (T, A, 3, N) that meet the body."""
        return self._by_arm(self._skin(poses))

    def hands(self, poses: Poses) -> np.ndarray:
        """Return more points (T, A, 3, N) of the hands alone."""
        return self._by_arm(self._hands(poses))

    def outline(self, poses: Poses) -> np.ndarray:
        """Return the points (T, A, 3, 3, N) of each segment that meet the floor."""
        return self._by_arm(self._outline(poses)).reshape(-1, len(self.bones), 3, 3, FLOOR_POINTS).swapaxes(2, 3)

    def _by_arm(self, points: np.ndarray) -> np.ndarray:
        return np.divide(points.reshape(len(points), 3, len(self.bones), -1).swapaxes(1, 2), self.height, order="C")


def arm_length(joints: np.ndarray) -> float:
    """Return the mean length, down to the wrist, of arms with these joints (A, 3, 3)."""
    return float(lengths(np.diff(joints, axis=1)).sum(1).mean())


@once
def _patches(rig: Rig) -> tuple[Patch, Patch, Patch]:
    bones, outline = rig.skeleton.limb_bones("arm"), outline_of(rig)[1]
    segments, joints = segments_of(rig.skeleton, bones), rig.joints.numpy()[bones]
    probes = Patch(rig.probes.samples.points, rig.probes.weights.numpy())
    shoulder, elbow, wrist = lengths(probes.points - joints[:, :, None]).swapaxes(0, 1)
    # The half of an upper arm that is joined to the body cannot leave it.
    usable = np.stack([elbow < shoulder, np.isfinite(elbow), wrist < HAND_REACH * arm_length(joints)], 1)
    return (
        _spread(probes, probes.on(segments) & usable, POINTS, joints, bones),
        _spread(probes, probes.on(segments) & usable, (0, 0, HAND_POINTS), joints, bones),
        _spread(outline, outline.on(segments), (FLOOR_POINTS,) * 3, joints, bones),
    )


def _spread(patch: Patch, marked: np.ndarray, counts: tuple[int, ...], joints: np.ndarray, bones: np.ndarray) -> Patch:
    """So many of each segment's marked points (A, 3, P), by farthest point sampling. One with none has its joint."""
    points = np.vstack([*joints, patch.points])
    weights = np.vstack([np.eye(patch.weights.shape[1], dtype=np.float32)[bones.ravel()], patch.weights])
    chosen = []
    for segment, marks in enumerate(marked.reshape(bones.size, -1)):
        own = np.flatnonzero(marks) + bones.size if marks.any() else np.array([segment])
        among = points[own]
        distances = np.square(among - among.mean(0)).sum(1) + 1e3
        for _ in range(counts[segment % len(counts)]):
            chosen.append(own[pick := distances.argmax()])
            distances = np.minimum(distances, np.square(among - among[pick]).sum(1))
    return Patch(points, weights)[np.array(chosen)]
