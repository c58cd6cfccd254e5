"""Take a baked animation off its objects."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import bpy

from ..compat import action_curves, curves_in, curves_of, key_positions
from ..objects import shape_keys
from .changes import (
    assign,
    changing,
    drop_unused_actions,
    fork_action,
    reparent,
    set_transform,
    switch_action,
    switch_on,
)
from .curves import copy_curve
from .own_mesh import apply_mirrors, unshare
from .record import BAKED_ACTION, OWN_ACTION, TRANSFORM_PATHS, Record, matrix_of, read_record, write_record


def remove_animation(objects: Iterable[Any]) -> None:
    with changing() as (undo, removals):
        records = {obj: take_back(obj, undo, removals) for obj in objects}
        for obj in records:
            removals.callback(write_record, obj, Record())
    for obj, record in records.items():
        for owner in filter(None, (obj, obj.data.shape_keys)):
            animation = owner.animation_data
            if animation and not (animation.action or animation.nla_tracks or animation.drivers):
                owner.animation_data_clear()
        if record.keys and len(shape_keys(obj)) == 1:
            obj.shape_key_clear()
        if record.mesh:
            _give_back(obj, record)
    drop_unused_actions()


def take_back(obj: Any, undo: ExitStack, removals: ExitStack) -> Record:
    """Make an object as it was before its last transfer, but for its mesh. Deleting is left to `removals`."""
    record = read_record(obj)
    if before := record.transform:
        _drop_curves(obj, TRANSFORM_PATHS, undo, removals)
        _play_again(obj, before.get("action"), before["slot"] or None, undo)
        set_transform(obj, before, undo)
    if (before := record.parenting) and before.get("parent"):
        reparent(obj, before["parent"], before["type"], before["bone"], matrix_of(before["inverse"]), undo)
    switch_on(obj, record.modifiers, undo)
    if names := {key.name for key in shape_keys(obj)} & set(record.keys):
        unshare([obj], undo)  # A linked duplicate keeps its animation.
        keys = [key for key in shape_keys(obj) if key.name in names]
        _drop_curves(obj.data.shape_keys, {key.path_from_id("value") for key in keys}, undo, removals)
        removals.callback(_remove_keys, obj, names)
    return record


def _remove_keys(obj: Any, names: set[str]) -> None:
    """But for those that the object's new record lists."""
    stale = names - set(read_record(obj).keys)
    for key in reversed([each for each in shape_keys(obj) if each.name in stale]):
        obj.shape_key_remove(key)


def _drop_curves(owner: Any, paths: set[str], undo: ExitStack, removals: ExitStack) -> None:
    """Curves that the user has added to a transfer's action stay."""
    if not (animation := owner.animation_data):
        return
    for track in animation.nla_tracks:
        baked = [strip for strip in track.strips if strip.action and strip.action.get(BAKED_ACTION)]
        if baked and len(baked) == len(track.strips):
            removals.callback(animation.nla_tracks.remove, track)
        for strip in baked:
            removals.callback(track.strips.remove, strip)
    if animation.action and animation.action.get(OWN_ACTION):
        if all(curve.data_path in paths for curve in curves_in(animation)):
            switch_action(owner, None, None, undo)
        else:
            fork_action(owner, animation.action.name, paths, undo)


def _play_again(obj: Any, action: Any, slot: str | None, undo: ExitStack) -> None:
    """Give an object the action that it had, or its transform's curves if the others live on in a copy."""
    current = obj.animation_data.action
    if action and not current:
        switch_action(obj, action, slot, undo)
    elif action and current.get(OWN_ACTION):
        for curve in action_curves(action, slot):
            if curve.data_path in TRANSFORM_PATHS:
                copy_curve(curve, curves_of(obj), curve.data_path)


def _give_back(obj: Any, record: Record) -> None:
    """Return to the shared or the half mesh, unless that would lose work on the copy."""
    copy = obj.data
    with ExitStack() as trial:
        assign(obj, "data", record.mesh, trial)
        switch_on(obj, record.mirrors, trial)
        apply_mirrors(obj, trial)
        untouched = copy.unit_test_compare(mesh=obj.data) == "Same" and _extras(copy) == _extras(obj.data)
    if untouched:
        obj.data = record.mesh
        switch_on(obj, record.mirrors, ExitStack())
        if not copy.users:
            bpy.data.meshes.remove(copy)
    elif not record.mesh.library:
        record.mesh.use_fake_user = True


def _extras(mesh: Any) -> tuple[Any, ...]:
    """What Blender's comparison of meshes leaves out."""
    keys = mesh.shape_keys.key_blocks if mesh.shape_keys else ()
    animation = mesh.shape_keys and mesh.shape_keys.animation_data
    curves = [*curves_in(animation), *animation.drivers] if animation else []
    shapes = [(key.name, key_positions(key).tobytes()) for key in keys]
    return list(mesh.materials), shapes, [(curve.data_path, len(curve.keyframe_points)) for curve in curves]
