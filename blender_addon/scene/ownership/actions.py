"""Take a transfer's actions off their data-blocks, and give those their own actions back."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import bpy

from ..compat import (
    action_curves,
    assign_strip_action,
    curves_of,
    new_curves,
    slot_by_handle,
    slot_name,
)
from ..fingerprints import curve_digest, strip_digest
from ..playback import action_strips, animated_blocks
from ..write.changes import Transaction, assign, fork_action, keep_in_file, new_action, switch_action
from ..write.curves import copy_curve
from . import migration
from .provenance import (
    PROPERTY,
    Edits,
    Provenance,
    channel,
    edits_of,
    is_claimed,
    read_provenance,
    result_players,
    write_provenance,
)
from .record import Record, recorded_results


@dataclass(frozen=True)
class _Use:
    """One of a transfer's actions, with the `player` of it on `block`. A strip has a `track`; an unused action none."""

    action: Any
    provenance: Provenance
    edits: Edits
    block: Any = None
    player: Any = None
    track: Any = None

    @property
    def is_claimed(self) -> bool:
        if self.track and not self._is_own_strip:
            return True
        return is_claimed(self.action, self.provenance, self.edits) or bool(self.edits.added and not self.player)

    @property
    def _is_own_strip(self) -> bool:
        if self.provenance.strip == migration.STRIP:
            return self.player.name == self.track.name
        return self.provenance.strip == strip_digest(self.track, self.player) and self.player in self.track.strips[:]


def take_off_actions(records: dict[Any, Record], keep_takes: bool, undo: Transaction) -> dict[str, set[str]]:
    """Stop the objects' transferred actions. Return the data paths that each action that stays has baked, by name.

    Those that the user has claimed stay in the file, and with `keep_takes` so do the others of the same take, so that
    it can still be played whole. The rest are deleted. Curves that the user has added to any of them play on.
    """
    uses = {
        (obj, path): _uses(block, record.result)
        for obj, record in records.items()
        for path, block in animated_blocks(obj).items()
    }
    every = [*(use for own in uses.values() for use in own), *_unused({each.result for each in records.values()})]
    takes = {(use.provenance.result, use.provenance.take) for use in every if use.is_claimed and keep_takes}
    kept = {use.action for use in every if use.is_claimed or (use.provenance.result, use.provenance.take) in takes}
    for (obj, path), own in uses.items():
        for use in own:
            _stop(use, use.action in kept, undo)
        before = next((each for each in records[obj].animation if each["path"] == path), {})
        _resume(animated_blocks(obj)[path], before, own, undo)
    for action, use in {use.action: use for use in every}.items():
        if action in kept:
            undo.on_commit(_hand_over, action, use.provenance)
        else:
            undo.on_commit(delete_if_unused, action)
    return {
        use.action.name: {curve.data_path for curve in use.edits.written}
        for use in every
        if use.action in kept and use.edits.written
    }


def delete_if_unused(action: Any) -> None:
    if not action.users:
        bpy.data.actions.remove(action)


def _uses(block: Any, result: str) -> list[_Use]:
    if not (played := result_players(block, result)):
        return []
    tracks = {strip: track for track in block.animation_data.nla_tracks for strip in action_strips(track)}
    return [_Use(each.action, own, edits_of(each.action, own), block, each, tracks.get(each)) for each, own in played]


def _unused(results: Collection[str]) -> Iterable[_Use]:
    """Yield the actions of these transfers that nothing plays, and the untouched ones of objects that are deleted.

    Version 1 does not say which transfer an action is from, so its unused ones are left as they are.
    """
    recorded = recorded_results()
    for action in [each for each in bpy.data.actions if each.users == each.use_fake_user and not each.library]:
        if (own := read_provenance(action)) and not own.kept and own.result not in ("", migration.RESULT):
            use = _Use(action, own, edits_of(action, own))
            if own.result in results or not (own.result in recorded or use.is_claimed):
                yield use


def _stop(use: _Use, kept: bool, undo: Transaction) -> None:
    if not use.track:
        switch_action(use.block, None, None, undo)
    elif use.edits.added:
        action = new_action(_default_name(use.block), undo)
        curves = new_curves(action, use.block)
        for curve in use.edits.added:
            copy_curve(curve, curves, curve.data_path)
        undo.callback(assign_strip_action, use.player, use.action, slot_name(use.player))
        assign_strip_action(use.player, action)
    else:
        assign(use.player, "mute", True, undo)
        if use.track.is_solo and len(use.track.strips) == 1:
            assign(use.track, "is_solo", False, undo)
        if not kept:
            undo.on_commit(remove_strip, use.block, use.track, use.player)


def remove_strip(block: Any, track: Any, strip: Any) -> None:
    """Remove a strip, and its track if that has no other."""
    if len(track.strips) == 1:
        block.animation_data.nla_tracks.remove(track)
    else:
        track.strips.remove(strip)


def _resume(block: Any, before: dict[str, Any], uses: list[_Use], undo: Transaction) -> None:
    """Make the user's action active again, with the edits that they made to its curves in the transfer's copy."""
    original = before.get("action")
    if block.animation_data and block.animation_data.action:  # The user has assigned another since.
        if original:
            undo.on_commit(keep_in_file, original)
        return
    if original:
        switch_action(block, original, slot_by_handle(original, before["slot"]), undo)
    curves = [curve for use in uses for curve in (*use.edits.changed, *(() if use.track else use.edits.added))]
    deleted = {name for use in uses for name in use.edits.deleted}
    if curves or (original and deleted):
        inherited = {name: digest for use in uses for name, digest in use.provenance.inherited.items()}
        _merge(block, {channel(curve): curve for curve in curves}, deleted, inherited, undo)


def _merge(block: Any, curves: dict[str, Any], deleted: set[str], inherited: dict[str, str], undo: Transaction) -> None:
    """Put curves into the active action; or into a copy, if that would change another object or overwrite work."""
    action, slot = block.animation_data.action, slot_name(block.animation_data)
    present = {channel(curve): curve for curve in action_curves(action, slot)} if action else {}
    now = {name: curve_digest(curve) for name, curve in present.items() if name in curves or name in deleted}
    curves = {name: curve for name, curve in curves.items() if now.get(name) != curve_digest(curve)}
    replaced = [name for name in now if name in curves or name in deleted]
    if not (curves or replaced):
        return
    if not action or _is_shared(action, block) or any(now[name] != inherited.get(name) for name in replaced):
        fork_action(block, action.name if action else _default_name(block), (), undo).pop(PROPERTY, None)
        if action:
            undo.on_commit(keep_in_file, action)
    own = curves_of(block)
    if replaced:
        backup = new_action("Backup", undo, action)
        undo.on_commit(bpy.data.actions.remove, backup)
        for curve in (each for each in action_curves(backup, slot) if channel(each) in replaced):
            own.remove(own.find(curve.data_path, index=curve.array_index))
            undo.callback(copy_curve, curve, own, curve.data_path)
    for curve in curves.values():
        copy_curve(curve, own, curve.data_path)
        undo.callback(_remove_curve, own, curve.data_path, curve.array_index)


def _remove_curve(curves: Any, path: str, index: int) -> None:
    curves.remove(curves.find(path, index=index))


def _is_shared(action: Any, block: Any) -> bool:
    """Return whether an action is linked, or another data-block plays the slot that `block` does."""
    if slot := getattr(block.animation_data, "action_slot", None):
        return bool(action.library) or len(slot.users()) > 1
    return bool(action.library) or action.users - action.use_fake_user > 2  # The other user is the record.


def _default_name(block: Any) -> str:
    return f"{block.name}Action"


def _hand_over(action: Any, provenance: Provenance) -> None:
    write_provenance(action, replace(provenance, kept=True))
    keep_in_file(action)
