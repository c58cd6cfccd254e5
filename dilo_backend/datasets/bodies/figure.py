"""A skinned body. Z is up, the body faces -Y and its left is +X."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

# In the T-pose these bones point along an axis, towards the named child. The others follow their parent.
STRAIGHTENED = {
    "LeftArm": ("LeftForeArm", (1, 0, 0)),
    "LeftForeArm": ("LeftHand", (1, 0, 0)),
    "RightArm": ("RightForeArm", (-1, 0, 0)),
    "RightForeArm": ("RightHand", (-1, 0, 0)),
    "LeftUpLeg": ("LeftLeg", (0, 0, -1)),
    "LeftLeg": ("LeftFoot", (0, 0, -1)),
    "RightUpLeg": ("RightLeg", (0, 0, -1)),
    "RightLeg": ("RightFoot", (0, 0, -1)),
}
# These stay flat on the floor.
LEVEL = {"LeftFoot", "RightFoot"}


@dataclass(frozen=True)
class Figure:
    """Vertices (V, 3), joints (K, 3) and skin weights (V, K); parents come before their children."""

    vertices: np.ndarray
    faces: np.ndarray
    joints: np.ndarray
    weights: np.ndarray
    bones: list[str]
    parents: list[int]

    @cached_property
    def stance(self) -> np.ndarray:
        """Each bone's rotation (K, 3, 3) from the rest pose to the T-pose, in whose axes all is specified."""
        turns = np.tile(np.eye(3), (len(self.bones), 1, 1))
        for bone, (name, parent) in enumerate(zip(self.bones, self.parents, strict=True)):
            if parent >= 0 and name not in LEVEL:
                turns[bone] = turns[parent]
            if name in STRAIGHTENED:
                child, axis = STRAIGHTENED[name]
                direction = turns[bone] @ (self.joints[self.bones.index(child)] - self.joints[bone])
                turns[bone] = Rotation.align_vectors(axis, direction)[0].as_matrix() @ turns[bone]
        return turns

    def posed(self, rotations: np.ndarray) -> np.ndarray:
        """Vertices (T, V, 3) for each bone's rotation (T, K, 3, 3) relative to its parent."""
        world = rotations.copy()
        for bone, parent in enumerate(self.parents):
            if parent >= 0:
                world[:, bone] = world[:, parent] @ rotations[:, bone]
        return self._skinned(world @ self.stance)[0]

    def restyled(self, scales: np.ndarray, leans: np.ndarray, shifts: np.ndarray) -> "Figure":
        """The figure with each bone's flesh scaled (K, 3) and turned (K, 3, 3) about its joint, then shifted (K, 3)."""
        stretch = self.stance.swapaxes(1, 2) @ leans @ (scales[:, :, None] * self.stance)
        vertices, joints = self._skinned(stretch[None])
        return replace(self, vertices=vertices[0] + self.weights @ shifts, joints=joints[0])

    def _skinned(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        joints = np.tile(self.joints, (len(linear), 1, 1))
        for bone, parent in enumerate(self.parents):
            if parent >= 0:
                offset = self.joints[bone] - self.joints[parent]
                joints[:, bone] = joints[:, parent] + linear[:, parent] @ offset
        shift = joints[..., None] - linear @ self.joints[..., None]
        affine = np.concatenate([linear, shift], -1).swapaxes(2, 3).reshape(len(linear), -1, 3)
        points = np.pad(self.vertices, ((0, 0), (0, 1)), constant_values=1)
        basis = (self.weights[:, :, None] * points[:, None]).reshape(len(points), -1)
        return np.tensordot(affine, basis, (1, 1)).swapaxes(1, 2), joints


def mirror_name(bone: str) -> str:
    """The left-side name of a right-side bone; any other name as it is."""
    return bone.replace("Right", "Left").replace("RThumb", "LThumb").replace("RHip", "LHip")
