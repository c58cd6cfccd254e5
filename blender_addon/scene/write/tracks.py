"""Put curves where they play unaltered: into the active action, or into an action and an NLA strip for each take."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from ..compat import (
    assign_strip_action,
    curves_in,
    curves_of,
    first_slot_handle,
    group_curves,
    new_curves,
    slot_handle,
    slots_for,
)
from ..fingerprints import strip_digest
from ..ownership.overrides import override
from ..ownership.provenance import GROUP, Provenance, digests, sign
from ..ownership.record import Record
from ..ownership.remove import TakenBack
from ..playback import (
    TRANSFORM_PATHS,
    UNBLENDED,
    action_blending,
    action_strips,
    animated_blocks,
    has_solo,
    playing_tracks,
)
from ..request import Request
from .changes import Transaction, add_track, animation_of, fork_action, new_action, switch_action

LINEAR = 1  # The number of "LINEAR" among a keyframe's interpolations.
# Each curve's data path, array index and values (T,), which are NaN on frames without a keyframe.
Channels = list[tuple[str, int, np.ndarray]]


class Tracks:
    """Animates objects, and notes in their `records` what made way for that."""

    def __init__(self, request: Request, records: dict[Any, Record], earlier: TakenBack, undo: Transaction) -> None:
        self.request, self.records, self.earlier, self.undo = request, records, earlier, undo

    def add(
        self, objects: list[Any], path: str, name: str, kind: str, channels: Callable[[slice], Channels],
        silenced: Collection[str] = (),
    ) -> None:  # fmt: skip
        """Animate the data-block at `path` from each object alike, by the `channels` of each take's rows.

        The user's keyframes and drivers on the `silenced` data paths stop playing. Their others play on.
        """
        if not objects:
            return
        request, silenced, result = self.request, set(silenced), self.records[objects[0]].result
        blocks = {obj: animated_blocks(obj)[path] for obj in objects}
        pinned = {each: value for block in blocks.values() for each, value in _strip_values(block, silenced).items()}

        def curves(rows: slice) -> Channels:
            own, length = channels(rows), rows.stop - rows.start
            keyed = {each[:2] for each in own}
            return [*own, *((*each, np.full(length, value)) for each, value in pinned.items() if each not in keyed)]

        on_strips, sharing = [], []
        for obj, block in blocks.items():
            needs_copy, needs_strips = self._make_way(obj, path, silenced)
            if needs_copy:
                fork = fork_action(block, f"{name} DiLO {kind}", silenced, self.undo)
                own = Provenance(result=result, take="0", slot=slot_handle(block.animation_data))
                own.inherited = digests(curves_of(block))
                if not needs_strips:
                    fork.use_frame_range = False
                    own.written = digests(_add_curves(curves_of(block), request.spans[0], curves(request.rows[0])))
                sign(fork, own, self.undo)
            if needs_strips:
                on_strips.append(block)
            elif not needs_copy:
                sharing.append(block)
        if sharing:
            action, _ = self._action(f"{name} DiLO {kind}", sharing[0], result, 0, curves)
            for block in sharing:
                switch_action(block, action, slots_for(action, block)[0], self.undo)
        for number, take in enumerate(request.takes if on_strips else ()):
            label = take.action or "DiLO"
            action, own = self._action(f"{name} {label} {kind}", on_strips[0], result, number, curves)
            for block in on_strips:
                own.strip = self._add_strip(block, action, label, number)

    def _make_way(self, obj: Any, path: str, silenced: set[str]) -> tuple[bool, bool]:
        """Switch off what would hide or alter new curves, and leave all else playing as it does.

        Return whether a copy must take the place of the active action, and whether the new ones must go on strips.
        """
        record, block = self.records[obj], animated_blocks(obj)[path]
        had_data = bool(block.animation_data) and path not in self.earlier.records.get(obj, Record()).added_animation
        animation = animation_of(block, self.undo)
        before = {"path": path, "had_data": had_data}
        taken_off = {"action": animation.action, "slot": slot_handle(animation)}

        def change(collection: str, values: dict[str, Any], item: Any = None) -> None:
            record.overrides += override(obj, f"{path}.animation_data.{collection}", values, self.undo, item)

        playing, solo = playing_tracks(animation), has_solo(animation)
        keeps_action = not solo and bool(_paths(animation) - silenced)
        is_blended = keeps_action and action_blending(animation) != UNBLENDED
        needs_strips = is_blended or self.request.takes[0].action is not None
        for driver in [each for each in animation.drivers if each.data_path in silenced]:
            change("drivers", {"mute": True}, driver)
        if solo or needs_strips:
            for track in animation.nla_tracks:
                change("nla_tracks", {"is_solo": False, "mute": track not in playing}, track)
            change("", {"use_nla": True})
        if not is_blended:
            change("", UNBLENDED)
        if not keeps_action:
            switch_action(block, None, None, self.undo)
        stays = keeps_action and needs_strips and silenced.isdisjoint(_paths(animation))
        record.animation.append(before if stays else before | taken_off)
        return keeps_action and not stays, needs_strips

    def _action(
        self, name: str, block: Any, result: str, take: int, curves: Callable[[slice], Channels]
    ) -> tuple[Any, Provenance]:
        action = new_action(name, self.undo)
        frames, rows = self.request.takes[take].times, self.request.rows[take]
        written = digests(_add_curves(new_curves(action, block), frames, curves(rows)))
        own = Provenance(result=result, take=str(take), slot=first_slot_handle(action), written=written)
        sign(action, own, self.undo)
        return action, own

    def _add_strip(self, block: Any, action: Any, name: str, take: int) -> str:
        """Return the new strip's digest. Each has its own track, as exporters join the tracks of one name."""
        track, in_sequence = add_track(block.animation_data, name, self.undo), self.request.keying.strips
        track.mute = bool(take) and not in_sequence
        start = self.request.spans[take][0]
        strip = track.strips.new(name, int(start), action)
        assign_strip_action(strip, action)
        strip.frame_start_ui = start
        strip.extrapolation = "HOLD_FORWARD" if take and in_sequence else "HOLD"
        return strip_digest(track, strip)


def _paths(player: Any) -> set[str]:
    return {curve.data_path for curve in curves_in(player)}


def _strip_values(block: Any, silenced: set[str]) -> dict[tuple[str, int], float]:
    """Return the current value of each silenced channel that a strip animates: only a curve above it can hold that."""
    tracks = playing_tracks(block.animation_data) if block.animation_data else []
    strips = [strip for track in tracks for strip in action_strips(track) if not strip.mute]
    paths = {path for strip in strips for path in _paths(strip)} & (silenced - TRANSFORM_PATHS)
    values = {path: np.ravel(block.path_resolve(path)) for path in sorted(paths)}
    return {(path, index): float(value) for path, each in values.items() for index, value in enumerate(each)}


def _add_curves(curves: Any, frames: Iterable[float], channels: Channels) -> list[Any]:
    """Add a group of F-curves with linear keyframes on `frames`, and return them."""
    all_times, added = np.array(frames, np.float32), []
    for path, index, all_values in channels:
        times, values = all_times[~np.isnan(all_values)], all_values[~np.isnan(all_values)]
        # A keyframe between two of the same value says nothing.
        needed = np.ones(len(values), bool)
        needed[1:-1] = (values[1:-1] != values[:-2]) | (values[1:-1] != values[2:])
        points = np.column_stack([times, values.astype(np.float32)])[needed]
        added.append(curve := curves.new(path, index=index))
        curve.keyframe_points.add(len(points))
        curve.keyframe_points.foreach_set("co", points.ravel())
        curve.keyframe_points.foreach_set("interpolation", np.full(len(points), LINEAR, np.int32))
        curve.update()
    group_curves(added, GROUP)
    return added
