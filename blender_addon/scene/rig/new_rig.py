"""Give a character a new armature: skin its body to the bones, and parent its props to them."""

from dataclasses import dataclass, replace
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...motion.skeleton import Skeleton, new_skeleton, rigid
from ...motion.skin import Skin
from ...shared.wire import Message
from ..fingerprints import bones_digest
from ..objects import any_object
from ..ownership.bones import bone_reference
from ..ownership.record import parenting_of
from ..ownership.rigs import MODIFIER, RigRecord, earlier_armature, read_rig_record, write_rig_record
from ..read.target import Part, Target
from ..vertex_groups import Weights, add_groups, rename_group
from ..write.changes import Transaction, reparent
from ..write.root_motion import switch_off
from .armature import add_armature

# Bones whose rest matrices differ by less, with places as a share of the height, are the same.
SAME_BONE = 1e-3


@dataclass(frozen=True, eq=False)
class NewRig:
    """A `skeleton` for an armature at `origin` (3,), the body's `skin`, and the bone that holds each prop, if any."""

    target: Target
    origin: np.ndarray
    skeleton: Skeleton
    skin: Skin
    holders: dict[Part, int | None]

    @staticmethod
    def of(target: Target, armature: Message) -> "NewRig":
        """Return the rig for the backend's arrays. It stands at the origin of the character's main object."""
        origin = np.array(target.main.world.translation)
        places = armature["joints"] - origin, armature["tails"] - origin, armature["axes"]
        skeleton = new_skeleton(armature["names"], armature["parents"], *places)
        skin, count = Skin(armature["bones"], armature["weights"]).rounded(), len(skeleton.names)
        holders = {
            prop: None if weights is None else int(skin.totals(count, weights).argmax())
            for prop, weights in target.props.items()
        }
        return NewRig(target, origin, skeleton, skin, holders)

    @property
    def world(self) -> np.ndarray:
        return rigid(np.eye(3), self.origin)

    def in_scene(self) -> Any:
        """Return the armature of an earlier transfer if that has these very bones, and so can be animated again."""
        rig, *others = {read_rig_record(any_object(part.name)).rig for part in self.target.body}
        if others or not (rig and rig.users_scene) or not set(self.skeleton.names) <= set(rig.data.bones.keys()):
            return None
        misses = np.array([rig.data.bones[name].matrix_local for name in self.skeleton.names]) - self.skeleton.rest
        misses[:, :, 3] /= np.ptp(self.target.shape.vertices, axis=0).max()
        return rig if np.abs(misses).max() < SAME_BONE else None

    def add(
        self,
        objects: dict[Part, Any],
        records: dict[Any, RigRecord],
        undo: Transaction,
        motions: np.ndarray | None = None,
    ) -> Any:
        """Return the armature, and fill in the `records`. The body's meshes must be single-user and whole.

        Props follow the `motions` (K, 4, 4) by which the body has been brought into the armature's pose.
        """
        target, main = self.target, objects[self.target.main]
        rig = add_armature(f"{target.name.removesuffix(' Rig')} Rig", self.skeleton, self.origin, main, undo)
        for part, columns in target.columns.items():
            obj = objects[part]
            record = records[obj]
            record.rig, record.bones = rig, bones_digest(rig)
            record.overrides += switch_off(obj, undo)
            record.parenting = parenting_of(obj)
            self._adopt(obj, part, rig, motions, undo)
            if part not in self.holders:
                _skin(obj, rig, self.skeleton.names, self.skin[columns], record, undo)
            undo.on_commit(lambda obj, record: write_rig_record(obj, replace(record, name=rig.name)), obj, record)
        return rig

    def _adopt(self, obj: Any, part: Part, rig: Any, motions: np.ndarray | None, undo: Transaction) -> None:
        space, holder, name = Matrix(self.world.tolist()), self.holders.get(part), ""
        if holder is not None:
            bone = rig.data.bones[name := self.skeleton.names[holder]]
            space = space @ bone.matrix_local @ Matrix.Translation((0, bone.length, 0))
            space = space if motions is None else Matrix(motions[holder].tolist()).inverted() @ space
        reparent(obj, rig, "BONE" if name else "OBJECT", name, space.inverted() @ part.space, undo)


def _skin(obj: Any, rig: Any, names: tuple[str, ...], skin: Skin, record: RigRecord, undo: Transaction) -> None:
    taken = [name for name in names if name in obj.vertex_groups]
    record.renamed = {name: rename_group(obj, name, f"{name} (before DiLO)", undo) for name in taken}
    record.rivals = [bone_reference(earlier_armature(obj, rig), name) for name in taken]
    add_groups(obj, names, weights := Weights.of(skin), undo)
    record.groups, record.weights = list(names), weights.fingerprint
    modifier = obj.modifiers.new(MODIFIER, "ARMATURE")
    undo.callback(obj.modifiers.remove, modifier)
    modifier.object = rig
    # It goes before Subdivision and the like. Blender keeps the modifiers of a linked object first.
    if len(obj.modifiers) > 1 and not obj.override_library:
        with bpy.context.temp_override(object=obj):
            bpy.ops.object.modifier_move_to_index(modifier=modifier.name, index=0)
