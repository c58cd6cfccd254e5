"""Read a source that one armature alone deforms as that armature's bones, which spares Blender the skinning."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...motion.skin import Skin
from ..objects import ancestors, any_object, edited_error
from ..playback import animated_paths
from ..rig.armature import pose_matrices
from ..vertex_groups import Weights, read_weights
from .placement import may_move, riding
from .shape import Survey
from .source import Source

# The skinning is checked on about so many vertices, against what Blender shows in the survey.
CHECKED_VERTICES = 2000


@dataclass(frozen=True)
class Bones:
    """Some of the `count` pose bones of an armature, by their `numbers` (J,), and their inverse rest (J, 4, 4)."""

    armature: str
    count: int
    numbers: list[int]
    unbind: np.ndarray


class SkinnedSource(Source):
    """If it is not plainly skinned, or cannot be isolated, it is read as any other source."""

    _bones: Bones | None = None

    def survey(self, group: str | None) -> Generator[None, None, Survey]:
        survey = yield from super().survey(group)
        if not (self._isolated and survey.at_rest):
            return survey
        (found,) = yield from self._each(self.surveyed[:1], lambda objects, _: _rigged(objects))
        if not found:
            return survey
        self._bones, skin = found
        some = slice(None, None, len(survey.shape.vertices) // CHECKED_VERTICES + 1)
        motions = yield from self._each(self.surveyed, self._motions, [self._bones.armature])
        skinned = np.stack([skin[some].moved(survey.shape.vertices[some], each) for each in motions])
        if not self._alike(skinned, survey.vertices[:, some]):
            self._bones = None
            return survey
        return replace(survey, skin=skin)

    def motion(self, chunk: slice) -> Generator[None, None, np.ndarray]:
        if not self._bones:
            return (yield from super().motion(chunk))
        return (yield from self._checked(chunk, self._motions, [self._bones.armature]))

    def _motions(self, _objects: list[Any], scene: Any) -> np.ndarray:
        """Return each bone's motion (J, 3, 4) in the world, from rest."""
        bones = self._bones
        assert bones
        shown = any_object(bones.armature).evaluated_get(self._graph(scene))
        if len(poses := pose_matrices(shown)) != bones.count:
            raise edited_error(self.character.name)
        return np.array(shown.matrix_world, np.float32)[:3] @ poses[bones.numbers] @ bones.unbind


def _rigged(objects: list[Any]) -> tuple[Bones, Skin] | None:
    """Return the bones that move the objects, if nothing else can, and each vertex has weights."""
    armature, *others = {_sole_armature(obj) for obj in objects}
    if others or not armature or animated_paths(armature.data) or not armature.matrix_world.determinant():
        return None
    every, parts, count = armature.data.bones.keys(), [], 0
    for obj in objects:
        own = _weights(obj, armature)
        parts.append(own._replace(vertices=own.vertices + count))
        count += len(obj.data.vertices)
    weights = Weights(*map(np.concatenate, zip(*parts, strict=True)))
    used = np.flatnonzero(np.bincount(weights.bones))
    weighted = [armature.data.bones[every[bone]] for bone in used]
    is_bent = any(bone.bbone_segments > 1 for bone in weighted)
    if is_bent or not count or not np.bincount(weights.vertices, minlength=count).all():
        return None
    unbind = np.linalg.inv([armature.matrix_world @ bone.matrix_local for bone in weighted]).astype(np.float32)
    bones = Bones(armature.name, len(every), [armature.pose.bones.find(bone.name) for bone in weighted], unbind)
    return bones, weights._replace(bones=used.searchsorted(weights.bones)).skin(count)


def _weights(obj: Any, armature: Any) -> Weights:
    bones, count = armature.data.bones, len(obj.data.vertices)
    if obj.parent_type == "BONE":
        return Weights(np.arange(count), np.full(count, bones.find(obj.parent_bone)), np.ones(count))
    return read_weights(obj, obj.data, [bone.name if bone.use_deform else "" for bone in bones])


def _sole_armature(obj: Any) -> Any:
    """Return the armature that moves an object, on one bone or by linear blend skinning, if nothing else does."""
    if obj.constraints or obj.rigid_body or any(map(animated_paths, (obj, obj.data, obj.data.shape_keys))):
        return None
    match [each for each in obj.modifiers if each.show_viewport]:
        case [] if (rides := riding(obj)) and obj.parent_type == "BONE" and rides[0] == obj.parent:
            return obj.parent
        case [modifier] if modifier.type == "ARMATURE" and (armature := modifier.object):
            is_linear = not (
                modifier.use_bone_envelopes or modifier.use_deform_preserve_volume or modifier.vertex_group
            )
            # What carries only one of the two would move the mesh against its bones.
            apart = {obj, *ancestors(obj)} ^ {armature, *ancestors(armature)}
            return armature if is_linear and not any(map(may_move, apart)) else None
    return None
