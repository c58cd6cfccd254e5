"""Where a character's objects stand at rest, whatever its bones or an earlier transfer do to them now."""

from collections.abc import Collection, Iterable
from typing import Any

from mathutils import Matrix

from ..objects import ancestors
from ..write.record import TRANSFORM_PATHS, animated_paths, matrix_of, read_record


class Placer:
    def __init__(self, parts: Iterable[Any]) -> None:
        self.parts = set(parts)

    def standing(self, obj: Any) -> Matrix:
        """The world matrix."""
        return self.space(obj) @ self.basis(obj)

    def basis(self, obj: Any) -> Matrix:
        earlier = obj in self.parts and read_record(obj).transform
        return matrix_of(earlier["unscaled"]) @ scaling(obj) if earlier else obj.matrix_basis.copy()

    def space(self, obj: Any) -> Matrix:
        """The world matrix, on the current frame, in which the object's own transform acts."""
        shown, parent = obj.matrix_world @ obj.matrix_basis.inverted_safe(), obj.parent
        if not parent:
            return shown
        above = self._holding(parent)
        if not (bone := _bone(obj)):
            return above @ parent.matrix_world.inverted_safe() @ shown
        tail = Matrix() if bone.use_relative_parent else bone.matrix_local @ Matrix.Translation((0, bone.length, 0))
        return above @ tail @ obj.matrix_parent_inverse

    def link(self, obj: Any, holder: Any) -> Matrix:
        """The parent inverse with which an object keeps its space as a plain child of `holder`."""
        return self._holding(holder).inverted_safe() @ self.space(obj)

    def leader(self, obj: Any) -> Any:
        """The nearest part whose motion the object inherits."""
        return next((each for each in ancestors(obj) if each in self.parts), None)

    def _holding(self, parent: Any) -> Matrix:
        """What carries the armature is no part of the character, and so is not put at rest."""
        return parent.matrix_world if parent.type == "ARMATURE" and not self.leader(parent) else self.standing(parent)


def scaling(obj: Any) -> Matrix:
    return Matrix.Diagonal([*(obj.scale * obj.delta_scale), 1])


def riding(obj: Any) -> tuple[Any, str] | None:
    """The armature and the bone that carry an object, or did before a transfer."""
    for each in (obj, *ancestors(obj)):
        if each.type == "ARMATURE":
            break
        if bone := _bone(each):
            return each.parent, bone.name
        if (earlier := read_record(each).parenting) and earlier.get("rides") and each.parent:
            return each.parent, earlier["rides"]
    return None


def carried_among(objects: Collection[Any]) -> list[Any]:
    """Those whose own transform acts in a space that may change from frame to frame."""
    moving = set(filter(_may_move, {each for obj in objects for each in ancestors(obj)}))
    return [obj for obj in objects if obj.constraints or not moving.isdisjoint(ancestors(obj))]


def _may_move(obj: Any) -> bool:
    if obj.constraints or obj.rigid_body or obj.type == "CURVE" or obj.parent_type != "OBJECT":
        return True
    paths = {path.removeprefix("delta_") for path in animated_paths(obj)}
    return not paths.isdisjoint({*TRANSFORM_PATHS, "scale"})


def _bone(obj: Any) -> Any:
    on_bone = obj.parent and obj.parent_type == "BONE" and obj.parent.type == "ARMATURE"
    return obj.parent.data.bones.get(obj.parent_bone) if on_bone else None
