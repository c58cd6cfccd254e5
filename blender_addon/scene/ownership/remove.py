"""Take a transfer back: for Remove, and before the next transfer onto the same objects."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import bpy

from ..compat import clear_shape_keys, key_positions, mesh_shapes, set_shapes
from ..fingerprints import curve_digest, shapes_digest
from ..objects import shape_keys
from ..playback import all_curves, animated_blocks
from ..write.changes import BASIS, Transaction, assign, keep_in_file, leave_tweak_mode, set_transform
from ..write.own_mesh import apply_mirrors, unshare
from .actions import take_off_actions
from .bones import restore_pose
from .overrides import restore
from .provenance import read_provenance, user_paths
from .record import Record, is_baked, read_record, restore_parent, write_record
from .rigs import RigRecord, has_result_rig, read_rig_record, take_off_rigs, was_rigged
from .shape_keys import baked_keys, find_keys, keys_on, referenced_keys


@dataclass(frozen=True)
class TakenBack:
    """Each object's earlier `records`, and its `spare_keys`, which a writer may overwrite before they are deleted.

    `kept` names the actions and shape keys that stay because the user has worked on them.
    """

    records: dict[Any, Record]
    spare_keys: dict[Any, set[str]]
    kept: list[str]

    @property
    def summary(self) -> str:
        more = f" and {len(self.kept) - 1} more" * (len(self.kept) > 1)
        return f"; kept '{self.kept[0]}'{more}, as you have changed the earlier result" if self.kept else ""


def is_changed(obj: Any) -> bool:
    """Return whether Remove has anything to take off an object."""
    return is_baked(obj) or was_rigged(obj)


def remove_animation(objects: Collection[Any]) -> TakenBack:
    """Make objects as they were before their transfer, but for what the user has done since.

    Without a transfer, they lose the armature that the Rig button gave them.
    """
    animated = any(map(is_baked, objects))
    rigged = {obj: read_rig_record(obj) for obj in objects if (has_result_rig if animated else was_rigged)(obj)}
    with Transaction() as undo:
        taken = take_back(objects, rigged, undo, keep_takes=False)
    for obj, record in list[Any]([*taken.records.items(), *rigged.items()]):
        if record.mesh:
            _restore_mesh(obj, record)
    return taken


def take_back(objects: Collection[Any], unrigged: Collection[Any], undo: Transaction, keep_takes: bool) -> TakenBack:
    """Undo the objects' last transfer, but leave them the meshes that it copied. See `take_off_actions`.

    Those that are to be `unrigged` also lose the armature that the add-on gave them.
    """
    records = {obj: read_record(obj) for obj in (*objects, *_rigs_of(objects))}
    rigged = {obj: read_rig_record(obj) for obj in unrigged}
    # A linked duplicate keeps its animation.
    unshare([obj for obj, record in records.items() if record.keys or (obj in rigged and rigged[obj].groups)], undo)
    for obj in records:
        # First of all, so that later steps see who else uses what the record pointed to.
        undo.on_commit(write_record, obj, Record())
        for block in animated_blocks(obj).values():
            leave_tweak_mode(block, undo)
    posed = {obj: baked_keys(obj) for obj, record in records.items() if record.keys}
    kept_actions = take_off_actions(records, keep_takes, undo)
    kept_paths = set().union(*kept_actions.values())
    spare, kept = {}, sorted(kept_actions)
    for obj, record in records.items():
        _restore_object(obj, record, undo)
        spare[obj], own = _release_keys(obj, record, posed.get(obj, set()), kept_paths, undo)
        kept += sorted(own - keys_on(obj, kept_paths))
    results = {made.result for name in kept_actions if (made := read_provenance(bpy.data.actions[name]))}
    needed = [obj for obj, record in records.items() if record.result in results]
    return TakenBack(records, spare, [*kept, *take_off_rigs(rigged, needed, not keep_takes, undo)])


def _rigs_of(objects: Collection[Any]) -> set[Any]:
    """Return the armatures that a transfer keyed for these objects and for no others."""
    rigs = {read_record(obj).rig for obj in objects} - {None}
    others = (obj for obj in bpy.data.objects if obj not in objects and obj.users_scene and is_baked(obj))
    return rigs and rigs - {read_record(obj).rig for obj in others}


def _restore_object(obj: Any, record: Record, undo: Transaction) -> None:
    if record.transform:
        set_transform(obj, record.transform, undo)
    if record.parenting and record.parenting.get("parent"):
        restore_parent(obj, record.parenting, undo)
    restore_pose(obj, record.pose, undo)
    restore(obj, record.overrides, undo)
    undo.on_commit(_clear_empty_animation, obj, record.added_animation)


def _clear_empty_animation(obj: Any, paths: list[str]) -> None:
    for path, block in animated_blocks(obj).items():
        animation = block.animation_data
        if path in paths and animation and not (animation.action or animation.nla_tracks or animation.drivers):
            block.animation_data_clear()


def _release_keys(
    obj: Any, record: Record, posed: set[str], kept_paths: Collection[str], undo: Transaction
) -> tuple[set[str], set[str]]:
    """Set a transfer's shape keys to zero. Return the names of those that are to be deleted, and of those that stay."""
    if not (record.keys and obj.data.shape_keys):
        return set(), set()
    untouched, edited = find_keys(obj, record.keys)
    for key in shape_keys(obj):
        if key.name in untouched or key.name in edited or key.name in posed:
            assign(key, "value", 0, undo)
    spare = untouched - keys_on(obj, {*kept_paths, *user_paths(obj.data.shape_keys)}) - referenced_keys(obj)
    undo.on_commit(_delete_keys, obj, spare, record.keys["added_basis"])
    return spare, (untouched | edited) - spare


def _delete_keys(obj: Any, spare: set[str], added_basis: bool) -> None:
    """A writer has taken the names that it overwrote out of `spare`."""
    for key in reversed([each for each in shape_keys(obj) if each.name in spare]):
        obj.shape_key_remove(key)
    if added_basis and shape_keys(obj).keys() == [BASIS] and not all_curves(obj.data.shape_keys):
        clear_shape_keys(obj)


def _restore_mesh(obj: Any, record: Record | RigRecord) -> None:
    """Go back to the shared or the half mesh, unless that would lose work on the copy."""
    copy = obj.data
    groups = obj.vertex_groups.keys()
    with ExitStack() as trial:
        assign(obj, "data", record.mesh, trial)
        restore(obj, record.mirrors, trial)
        apply_mirrors(obj, trial)
        has_own_groups = obj.vertex_groups.keys() == groups
        if has_own_groups and isinstance(record, RigRecord) and record.posed == shapes_digest(copy):
            set_shapes(copy, mesh_shapes(obj.data))
        is_same = copy.unit_test_compare(mesh=obj.data) == "Same" and _extras(copy) == _extras(obj.data)
    if has_own_groups and is_same:
        obj.data = record.mesh
        restore(obj, record.mirrors, ExitStack())
        if not copy.users:
            bpy.data.meshes.remove(copy)
    else:
        keep_in_file(record.mesh)


def _extras(mesh: Any) -> tuple[Any, ...]:
    """Return what Blender's comparison of meshes leaves out."""
    settings = "name", "mute", "vertex_group", "slider_min", "slider_max"
    keys, curves = mesh.shape_keys.key_blocks if mesh.shape_keys else (), all_curves(mesh.shape_keys)
    animated = {curve.data_path for curve in curves}
    shapes = [([getattr(key, name) for name in settings], key_positions(key).tobytes()) for key in keys]
    values = [key.value for key in keys[1:] if key.path_from_id("value") not in animated]
    return list(mesh.materials), shapes, values, [(each.data_path, curve_digest(each)) for each in curves]
