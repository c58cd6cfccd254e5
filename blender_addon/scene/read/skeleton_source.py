"""Read a source that is a bare skeleton, as a stick figure that its bones move."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...motion.skin import Skin
from ...shared.errors import TransferError
from ...shared.stick_figure import stick_figure
from ..objects import edited_error, evaluated, settled_object, transformed
from ..request import Character, Take
from ..rig import rigify
from ..rig.armature import pose_matrices, skeleton_of
from .shape import Rig, Shape
from .source import Source

# As a share of a bone's length: a tail this near to its child's joint is on it.
TOUCHING = 0.01


@dataclass(frozen=True)
class Figure:
    """A stick figure at rest. Each vertex has its place (V, 4) in the space of one of the pose `bones` (V,)."""

    shape: Shape
    places: np.ndarray
    bones: np.ndarray


class SkeletonSource(Source):
    """Its one part is the armature."""

    _figure: Figure | None = None

    def _parts_of(self, character: Character) -> list[str]:
        if not evaluated(rig := self._found(str(character.skeleton))).is_evaluated:
            raise TransferError(f"'{rig.name}' is disabled in viewports, so Blender does not animate it; enable it")
        return [rig.name]

    def _found(self, name: str) -> Any:
        return settled_object(name, "ARMATURE")

    def _vertices(self, objects: list[Any], scene: Any) -> np.ndarray:
        shown = objects[0].evaluated_get(scene.view_layers[0].depsgraph) if self._isolated else evaluated(objects[0])
        figure = self._figure = self._figure or _figure_of(shown)
        matrices = np.array(shown.matrix_world, np.float32)[:3] @ pose_matrices(shown)
        if self._counts.setdefault(shown.name, len(matrices)) != len(matrices):
            raise edited_error(shown.name)
        return np.einsum("vij,vj->vi", matrices.take(figure.bones, 0), figure.places)

    def _at_rest(self, objects: list[Any], key_values: Any, group: str | None) -> tuple[Shape, bool]:
        if group is not None:
            raise TransferError(f"'{self.character.name}' has no mesh, and so takes no mask")
        assert self._figure
        return self._figure.shape, True


def source_of(character: Character, takes: Sequence[Take]) -> Source:
    return (SkeletonSource if character.skeleton else Source)(character, takes)


def _figure_of(rig: Any) -> Figure:
    bones = rig.data.bones
    if rigify.is_generated(rig):
        names, parents = rigify.deforming_bones(rig, [bone.name for bone in bones if bone.use_deform])
    else:
        skeleton = skeleton_of(rig, bones.keys())
        names, parents = skeleton.names, skeleton.parents
    # The last bones of a BVH file end at the top of the head and at the toes. Other importers only guess at tails.
    leaves = [at for at in range(len(names)) if at not in parents] if _has_true_tails(bones) else []
    ends = [*(bones[name].head_local for name in names), *(bones[names[at]].tail_local for at in leaves)]
    joints = transformed(np.array(ends), rig.matrix_world)
    movers = [*names, *(names[at] for at in leaves)]
    parents = np.array([*parents, *leaves])
    vertices, faces, owners = stick_figure(parents, joints)
    skin = Skin(owners[:, None], np.ones((len(owners), 1), np.float32))
    own = Rig((*names, *(f"{names[at]} end" for at in leaves)), parents, joints, skin)
    rest = np.linalg.inv([rig.matrix_world @ bones[name].matrix_local for name in movers])[owners]
    places = np.einsum("vij,vj->vi", rest, np.insert(vertices, 3, 1, 1)).astype(np.float32)
    numbers = np.array([rig.pose.bones.find(name) for name in movers])
    return Figure(Shape(vertices, faces, None, {}, rig=own), places, numbers[owners])


def _has_true_tails(bones: Any) -> bool:
    """Return whether most bones that have one child end at its joint."""
    links = [(bone, bone.children[0]) for bone in bones if len(bone.children) == 1]
    return 2 * sum((child.head_local - bone.tail_local).length < TOUCHING * bone.length for bone, child in links) > len(
        links
    )
