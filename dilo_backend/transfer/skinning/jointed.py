"""Pose a skeleton of fixed bone lengths so that its skin goes where a motion of any parts takes the target."""

import numpy as np
import torch
from scipy import sparse

from dilo_backend.geometry.bones.bone_fit import BoneFit
from dilo_backend.geometry.bones.hierarchy import depths, subtrees, top_down
from dilo_backend.geometry.bones.skinning import SparseSkinning
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.rotations import nearest_rotation, rotate
from dilo_backend.transfer.result import Binding, Motion

VERTICES_PER_BONE = 60
# What its parent's turn counts for beside a bone's skin. It settles a bone with none, and the twist of a thin one.
INHERITED = 1e-4


class JointedFit:
    """J bones with skin `weights` (W, J) on a binding's vertices, which have `areas` (W,). All hang from `root`.

    Each bone's free rigid motion is found first. Then, from the root down, each turns about the place that its parent
    gives its joint, so as to bring its skin and its children's joints nearest to theirs. So misses do not add up.
    """

    def __init__(
        self,
        binding: Binding,
        areas: np.ndarray,
        weights: sparse.csr_array,
        parents: np.ndarray,
        joints: np.ndarray,
        root: int,
    ) -> None:
        skinned, below = np.flatnonzero(weights.sum(0)), subtrees(parents)
        self._fit = fit = BoneFit(binding.rest, weights[:, skinned], areas, VERTICES_PER_BONE)
        self._skinning = SparseSkinning(
            binding.rest[fit.vertices], binding.joints, binding.parts[fit.vertices], binding.weights[fit.vertices]
        )
        self._parents, self._root, levels = parents, root, depths(parents)
        self._levels = [np.flatnonzero(below[root] & (levels == level)) for level in np.unique(levels[below[root]])]

        # A bone without skin is fitted to that of its nearest child.
        self._leads, masses = np.zeros(len(parents), int), np.zeros(len(parents))
        self._leads[skinned], masses[skinned] = np.arange(len(skinned)), fit.mass
        borne = below @ masses
        for bone in reversed(top_down(parents)):
            if not masses[bone] and len(children := np.flatnonzero((parents == bone) & (borne > 0))):
                child = children[lengths(joints[children] - joints[bone]).argmin()]
                self._leads[bone], masses[bone] = self._leads[child], masses[child]
        offsets, steps = fit.centres[self._leads] - joints, joints - joints[parents]
        pulls = (parents == np.arange(len(parents))[:, None]) * borne
        spreads = masses * (np.trace(fit.spreads, axis1=1, axis2=2)[self._leads] + lengths(offsets) ** 2)
        scales = 1 / (spreads + pulls @ lengths(steps) ** 2).clip(1e-30)
        self._masses, self._pulls, self._offsets, self._steps = (
            torch.from_numpy(each).float() for each in (scales * masses, scales[:, None] * pulls, offsets, steps)
        )

    def __call__(self, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
        """Return each bone's world rotation (T, J, 3, 3) from the target's own pose, and the root's joint (T, 3)."""
        points = np.empty((len(motion.root), len(self._fit.vertices), 3), np.float32)
        self._skinning.write(points, motion.rotations, motion.positions)
        middle = points.mean(1, keepdims=True)
        moments, centres = (each[:, self._leads] for each in self._fit(torch.from_numpy(points - middle)))
        joints = centres - rotate(nearest_rotation(moments), self._offsets)
        moments = self._masses[:, None, None] * (moments + centres[..., None] * self._offsets[:, None])
        moments += (self._pulls @ (joints[..., None] * self._steps[:, None]).flatten(2)).unflatten(2, (3, 3))
        arms = self._masses[:, None] * self._offsets + self._pulls @ self._steps
        turns = torch.eye(3).repeat(*joints.shape[:2], 1, 1)
        for number, bones in enumerate(self._levels):
            above = turns[:, self._parents[bones]]
            if number:
                joints[:, bones] = joints[:, self._parents[bones]] + rotate(above, self._steps[bones])
            aimed = moments[:, bones] - joints[:, bones, :, None] * arms[bones, None]
            turns[:, bones] = nearest_rotation(aimed + INHERITED * above)
        world, moved = turns.numpy(), np.concatenate(self._levels)
        world[:, moved] = motion.root[:, None, :3, :3] @ world[:, moved]
        return world, motion.placed(joints[:, self._root].numpy() + middle[:, 0])
