"""A transfer's motion on the bones that the target already has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch

from dilo_backend.data.mesh import Mesh
from dilo_backend.data.skin import Skin
from dilo_backend.errors import InputError
from dilo_backend.geometry.bones.hierarchy import nearest_marked, subtrees, top_down
from dilo_backend.geometry.bones.skinning import SparseSkinning
from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.rotations import nearest_rotation, rotate
from dilo_backend.geometry.surface import vertex_areas
from dilo_backend.registration.own.match import BoneMatch
from dilo_backend.transfer.result import Binding, Motion
from dilo_backend.transfer.skinning.jointed import JointedFit


@dataclass(frozen=True, eq=False)
class OwnArmature:
    """The J bones of the target's `skin`. Each one's joint is carried by a bone among `carriers` (J,).

    That is its parent, so connected bones stay connected, except where a part of the body hangs from another, as a
    foot may from the root. `poses` gives a motion's rotations (T, J, 3, 3), and the places (T, 3) of the joint of
    `anchor`. The bones above that one travel with it, and do not turn.
    """

    skin: Skin
    carriers: np.ndarray
    anchor: int
    poses: Callable[[Motion], tuple[np.ndarray, np.ndarray]]

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What an .npz file holds of it, where the weights (W, J) are dense."""
        bones = {key: np.asarray(getattr(self.skin, key)) for key in ("names", "parents", "joints")}
        return bones | {"weights": self.skin.weights.toarray()}

    def matrices(self, motion: Motion) -> np.ndarray:
        """Return each bone's motion (T, J, 4, 4) in the world, from the pose that the target was given in."""
        turns, place = (torch.from_numpy(each) for each in self.poses(motion))
        joints = torch.from_numpy(self.skin.joints)
        links = (joints - joints[self.carriers]) * torch.from_numpy(self.carriers[:, None] >= 0)
        shifts = (place - joints[self.anchor])[:, None] + self._paths @ (rotate(turns[:, self.carriers], links) - links)
        matrices = torch.eye(4).repeat(*turns.shape[:2], 1, 1)
        matrices[..., :3, :3], matrices[..., :3, 3] = turns, joints + shifts - rotate(turns, joints)
        return matrices.numpy()

    def vertices(self, matrices: np.ndarray) -> np.ndarray:
        """Return the target's vertices (T, W, 3) as its own weights move them. Those without any stay."""
        skin, unweighted = self.skin, self.skin.weights.sum(1) == 0
        vertices = np.empty((len(matrices), *skin.vertices.shape), np.float32)
        skinning = SparseSkinning(skin.vertices, 0 * skin.joints, *skin.influences)
        skinning.write(vertices, matrices[..., :3, :3], matrices[..., :3, 3])
        vertices[:, unweighted] = skin.vertices[unweighted]
        return vertices

    @cached_property
    def _paths(self) -> torch.Tensor:
        return torch.from_numpy(subtrees(self.carriers).T).float()


def own_armature_of(binding: Binding, target: Mesh) -> OwnArmature:
    """Return the target's own armature. Bones that are not those of a model's skeleton are fitted to the vertices."""
    if not (skin := target.hints.skin) or not skin.weights.sum():
        raise InputError(f"{target.name} has no armature of its own; give a rigged mesh, or ask for a new armature")
    binding.check_jointed(target.name)
    if binding.bones and (match := binding.bones.match):
        is_pelvis = (match.owners == 0) & subtrees(skin.parents)[:, match.found[0]]
        anchor = next(bone for bone in top_down(skin.parents) if is_pelvis[bone])
        return OwnArmature(skin, match.carriers, anchor, partial(_matched_poses, match, skin.joints[anchor]))
    areas = vertex_areas(target.vertices, target.faces) + 1e-30
    carriers, anchor = _one_tree(skin, areas @ skin.weights)
    return OwnArmature(skin, carriers, anchor, JointedFit(binding, areas, skin.weights, carriers, skin.joints, anchor))


def _matched_poses(match: BoneMatch, anchor: np.ndarray, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    world = torch.from_numpy(motion.root[:, None, :3, :3] @ motion.rotations[:, : len(match.found)])
    blends = (torch.from_numpy(match.blends) @ world.flatten(2)).unflatten(2, (3, 3))
    turns = nearest_rotation(blends).numpy()[:, match.owners]
    turns[:, match.owners < 0] = np.eye(3)
    return turns, motion.placed(motion.positions[:, 0] + motion.rotations[:, 0] @ (anchor - motion.binding.joints[0]))


def _one_tree(skin: Skin, areas: np.ndarray) -> tuple[np.ndarray, int]:
    """Return carriers (J,) in which all bones with skin hang from one, and that one.

    Any other that has none with skin above it is carried by the skin that is nearest to its joint.
    """
    below, carriers, mains = subtrees(skin.parents), skin.parents.copy(), skin.weights.argmax(1)
    is_top = (areas > 0) & (np.append(nearest_marked(skin.parents, areas > 0), -1)[skin.parents] < 0)
    anchor, *others = sorted(np.flatnonzero(is_top).tolist(), key=lambda bone: -(below[bone] @ areas))
    joined = below[anchor].copy()
    for bone in others:
        near = np.flatnonzero(joined[mains] & (skin.weights.sum(1) > 0))
        carriers[bone] = mains[near[closest(skin.joints[[bone]], skin.vertices[near])[1][0]]] if len(near) else anchor
        joined |= below[bone]
    return carriers, anchor
