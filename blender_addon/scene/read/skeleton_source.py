"""Read a source that is a bare skeleton, as a stick figure that its bones move."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...motion.skin import Skin
from ...shared.errors import TransferError
from ...shared.stick_figure import stick_figure
from ..objects import any_object, edited_error, empties_of, evaluated, settled_object, transformed
from ..request import SOURCE_SUFFIX, Character, Take
from ..rig import rigify
from ..rig.armature import pose_matrices, skeleton_of
from .shape import Rig, Shape, Survey
from .skinned_source import SkinnedSource
from .source import Source

# As a share of a bone's length: a tail this near to its child's joint is on it.
TOUCHING = 0.01


@dataclass(frozen=True)
class Joints:
    """J joints, each after its parent, with their world-space `places` (J, 3) at rest.

    Each follows one of the source's matrices, whose number is in `movers` (J,) and whose `rest` is (J, 4, 4).
    """

    names: tuple[str, ...]
    parents: np.ndarray
    places: np.ndarray
    movers: np.ndarray
    rest: np.ndarray

    @cached_property
    def shape(self) -> Shape:
        vertices, faces, owners = stick_figure(self.parents, self.places)
        skin = Skin(owners[:, None], np.ones((len(owners), 1), np.float32))
        return Shape(vertices, faces, None, {}, rig=Rig(self.names, self.parents, self.places, skin))

    def motions(self, matrices: np.ndarray) -> np.ndarray:
        """Return each joint's motion (J, 3, 4) from rest, under the source's world matrices (B, 4, 4)."""
        return matrices.take(self.movers, 0)[:, :3] @ self._unbind

    @cached_property
    def _unbind(self) -> np.ndarray:
        return np.linalg.pinv(self.rest).astype(np.float32)


class SkeletonSource(Source):
    """Its parts are one armature, or else empties. Those have no rest pose, and the first frame serves as one."""

    _joints: Joints | None = None

    def _parts_of(self, character: Character) -> list[str]:
        top = any_object(str(character.skeleton))
        self._kind, parts = top.type, [top] if top.type == "ARMATURE" else empties_of(top)
        for obj in (each for each in parts if not evaluated(each).is_evaluated):
            raise TransferError(f"'{obj.name}' is disabled in viewports, so Blender does not animate it; enable it")
        return [obj.name for obj in parts]

    def _found(self, name: str) -> Any:
        return settled_object(name, self._kind)

    def survey(self, group: str | None) -> Generator[None, None, Survey]:
        survey = yield from super().survey(group)
        assert survey.shape.rig
        return replace(survey, skin=survey.shape.rig.skin)

    def motion(self, chunk: slice) -> Generator[None, None, np.ndarray]:
        return self._checked(chunk, self._motions)

    def _vertices(self, objects: list[Any], scene: Any) -> np.ndarray:
        motions = self._motions(objects, scene)
        assert self._joints and self._joints.shape.rig
        return self._joints.shape.rig.skin.moved(self._joints.shape.vertices, motions)

    def _motions(self, objects: list[Any], scene: Any) -> np.ndarray:
        graph = self._graph(scene)
        shown = [obj.evaluated_get(graph) for obj in objects]
        matrices = np.array([obj.matrix_world for obj in shown], np.float32)
        if self._kind == "ARMATURE":
            self._joints, matrices = self._joints or _bones(shown[0]), matrices @ pose_matrices(shown[0])
        self._joints = self._joints or _empties(objects, matrices)
        if self._counts.setdefault(self.parts[0], len(matrices)) != len(matrices):
            raise edited_error(self.character.name)
        return self._joints.motions(matrices)

    def _at_rest(self, objects: list[Any], key_values: Any, group: str | None) -> tuple[Shape, bool]:
        if group is not None:
            raise TransferError(f"'{self.character.name}' has no mesh, and so takes no mask")
        assert self._joints
        return self._joints.shape, True


def source_of(character: Character, takes: Sequence[Take]) -> Source:
    return (SkeletonSource if character.skeleton else SkinnedSource)(character, takes)


def _empties(objects: list[Any], matrices: np.ndarray) -> Joints:
    parents = np.array([-1, *(objects.index(obj.parent) for obj in objects[1:])])
    names = tuple(obj.name.removesuffix(SOURCE_SUFFIX) for obj in objects)
    return Joints(names, parents, matrices[:, :3, 3], np.arange(len(objects)), matrices)


def _bones(rig: Any) -> Joints:
    bones = rig.data.bones
    if rigify.is_generated(rig):
        names, parents = rigify.deforming_bones(rig, [bone.name for bone in bones if bone.use_deform])
    else:
        skeleton = skeleton_of(rig, bones.keys())
        names, parents = skeleton.names, skeleton.parents
    # The last bones of a BVH file end at the top of the head and at the toes. Other importers only guess at tails.
    leaves = [at for at in range(len(names)) if at not in parents] if _has_true_tails(bones) else []
    ends = [*(bones[name].head_local for name in names), *(bones[names[at]].tail_local for at in leaves)]
    movers = [*names, *(names[at] for at in leaves)]
    return Joints(
        (*names, *(f"{names[at]} end" for at in leaves)),
        np.array([*parents, *leaves]),
        transformed(np.array(ends), rig.matrix_world),
        np.array([rig.pose.bones.find(name) for name in movers]),
        np.array([rig.matrix_world @ bones[name].matrix_local for name in movers]),
    )


def _has_true_tails(bones: Any) -> bool:
    """Return whether most bones that have one child end at its joint."""
    links = [(bone, bone.children[0]) for bone in bones if len(bone.children) == 1]
    return 2 * sum((child.head_local - bone.tail_local).length < TOUCHING * bone.length for bone, child in links) > len(
        links
    )
