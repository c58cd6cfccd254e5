"""The rest transforms of a character's objects, whatever its bones or an earlier transfer do to them now."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from mathutils import Matrix

from ..objects import ancestors, edited_error
from ..ownership.bones import referenced_bone
from ..ownership.record import matrix_of, read_record
from ..playback import DELTA_PATHS, SCALE_PATHS, TRANSFORM_PATHS, animated_paths


@dataclass(frozen=True)
class Mount:
    """The ancestor that an object is to be a plain child of, and the parent inverse that leaves it in place."""

    holder: str
    inverse: Matrix

    def holder_of(self, obj: Any) -> Any:
        if not (found := [each for each in ancestors(obj) if each.name == self.holder]):
            raise edited_error(obj.name)
        return found[0]


class Placer:
    """Gives transforms on the current frame, with the character's `parts` and bones at rest."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self.parts = set(parts)

    def standing(self, obj: Any) -> Matrix:
        """Return the world matrix."""
        return self.space(obj) @ self.basis(obj)

    def basis(self, obj: Any) -> Matrix:
        """Return the object's own location, rotation and scale."""
        unscaled = self._recorded(obj, "unscaled")
        return unscaled @ scaling(obj) if unscaled else obj.matrix_basis.copy()

    def space(self, obj: Any) -> Matrix:
        """Return the matrix that takes the basis to the world."""
        return self.free_space(obj) @ self.offset(obj)

    def free_space(self, obj: Any) -> Matrix:
        """Return the matrix that would take the basis to the world without the object's own constraints."""
        if not (parent := obj.parent):
            return Matrix()
        above = self._holding(parent)
        if bone := _bone(obj):
            tail = bone.matrix_local @ Matrix.Translation((0, bone.length, 0))
            return above @ (Matrix() if bone.use_relative_parent else tail) @ obj.matrix_parent_inverse
        if _is_plain_child(obj):
            return above @ obj.matrix_parent_inverse
        return above @ parent.matrix_world.inverted_safe() @ _shown_space(obj)

    def offset(self, obj: Any) -> Matrix:
        """Return what the object's constraints add to its space, or did before a transfer switched them off."""
        offset = self._recorded(obj, "offset") or Matrix()
        if not (obj.constraints or obj.rigid_body) or (obj.parent and not _is_plain_child(obj)):
            return offset
        free = obj.parent.matrix_world @ obj.matrix_parent_inverse if obj.parent else Matrix()
        return free.inverted_safe() @ _shown_space(obj) @ offset

    def mount(self, obj: Any) -> Mount | None:
        """Return how to parent a part so that no bone, vertex or object within the character moves it, if any does."""
        holder, leader = obj.parent, self.leader(obj)
        if leader:
            between = takewhile(lambda each: each != leader, ancestors(obj))
            holder = leader if any(map(may_move, between)) else holder
        elif rides := riding(obj):
            holder = rides[0]
        if not holder or (holder == obj.parent and not _is_pinned(obj) and not read_record(obj).parenting):
            return None
        return Mount(holder.name, self._holding(holder).inverted_safe() @ self.free_space(obj))

    def leader(self, obj: Any) -> Any:
        """Return the nearest ancestor that is a part, if any."""
        return next((each for each in ancestors(obj) if each in self.parts), None)

    def _recorded(self, obj: Any, name: str) -> Matrix | None:
        before = obj in self.parts and read_record(obj).transform
        return matrix_of(before[name]) if before and name in before else None

    def _holding(self, parent: Any) -> Matrix:
        """What carries the armature is no part of the character, and so is not put at rest."""
        return parent.matrix_world if parent.type == "ARMATURE" and not self.leader(parent) else self.standing(parent)


def scaling(obj: Any) -> Matrix:
    return Matrix.Diagonal([*(obj.scale * obj.delta_scale), 1])


def riding(obj: Any) -> tuple[Any, str] | None:
    """Return the armature and the name of the bone that carry an object, or did before a transfer."""
    for each in (obj, *ancestors(obj)):
        if each.type == "ARMATURE":
            break
        if bone := _bone(each):
            return each.parent, bone.name
        if (earlier := read_record(each).parenting) and earlier.get("rides") and each.parent:
            return each.parent, referenced_bone(each.parent, earlier["rides"])
    return None


def carried_among(objects: Collection[Any]) -> list[Any]:
    """Return the objects whose parent space may change from frame to frame."""
    moving = set(filter(may_move, {each for obj in objects for each in ancestors(obj)}))
    return [obj for obj in objects if not moving.isdisjoint(ancestors(obj))]


def may_move(obj: Any) -> bool:
    if obj.constraints or obj.rigid_body or obj.type == "CURVE" or obj.parent_type != "OBJECT":
        return True
    return not animated_paths(obj).isdisjoint(TRANSFORM_PATHS | DELTA_PATHS | SCALE_PATHS)


def _shown_space(obj: Any) -> Matrix:
    return obj.matrix_world @ obj.matrix_basis.inverted_safe()


def _is_pinned(obj: Any) -> bool:
    return obj.parent_type in ("BONE", "VERTEX", "VERTEX_3")


def _is_plain_child(obj: Any) -> bool:
    return not _is_pinned(obj) and not (obj.parent.type == "CURVE" and obj.parent.data.use_path)


def _bone(obj: Any) -> Any:
    on_bone = obj.parent and obj.parent_type == "BONE" and obj.parent.type == "ARMATURE"
    return obj.parent.data.bones.get(obj.parent_bone) if on_bone else None
