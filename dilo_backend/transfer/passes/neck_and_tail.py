"""Raise a head or a tail out of the floor, which would otherwise lift the whole body off its feet."""

import numpy as np

from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.transfer.passes.stage import UP, Actor, Poses, Seen, Skinning
from dilo_backend.transfer.passes.vectors import cross, normalised, rotations_by

STEPS = 4
# Radians. Each step turns by less, so that a neck does not fold over.
MAX_STEP = 0.3
# In leg lengths. A point that a radian raises by less is under the joint, and turning does not help it.
MIN_LEVER = 0.1


def appendages(skeleton: Skeleton) -> np.ndarray:
    """Return the first bone of each chain that hangs from the trunk and is no limb."""
    hangs = np.append(skeleton.in_trunk, False)[skeleton.parents]
    return np.flatnonzero(hangs & ~skeleton.in_trunk & ~skeleton.in_limb)


class NeckAndTail:
    """Each turns upwards about its first joint, by the least that clears the floor."""

    def __init__(self, target: Actor) -> None:
        self.target, below = target, target.skeleton.subtrees
        own = {bone: target.outline.on(below[bone]) for bone in appendages(target.skeleton)}
        self.skins = {bone: Skinning(target, target.outline[marked]) for bone, marked in own.items() if marked.any()}

    def __call__(self, source: Seen, target: Poses) -> Poses:
        for bone, skin in self.skins.items():
            for _ in range(STEPS):
                points = skin(target)
                if (depths := source.floor - points[:, 2]).max() <= 0:
                    break
                arms = points - target.joints[:, bone, :, None]
                # What points straight down has no way to turn, so the axis fades out there.
                axes = normalised(cross(normalised(arms.mean(2)), UP), least=0.2)
                levers = np.vecmat(cross(UP, axes), arms)
                angles = (depths.clip(0) * levers / (np.square(levers) + MIN_LEVER**2)).max(1, initial=0)
                rotations, below = target.rotations.copy(), self.target.skeleton.subtrees[bone]
                turns = rotations_by(axes * MAX_STEP * np.tanh(angles[:, None] / MAX_STEP))
                rotations[:, below] = turns[:, None] @ rotations[:, below]
                target = self.target.posed(rotations, target.joints[:, 0])
        return target
