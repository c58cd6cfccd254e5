"""Give a target's new shape keys the drivers, action and strips that move the source's."""

from typing import Any

from ..compat import assign_strip_action, curves_in, curves_of, first_slot_handle, new_curves, slot_handle, slot_name
from ..fingerprints import strip_digest
from ..ownership.actions import delete_if_unused, remove_strip
from ..ownership.provenance import Provenance, digests, edits_of, is_claimed, provenance_of, sign
from ..playback import action_blending, has_solo, playing_tracks
from .changes import (
    Transaction,
    add_track,
    animation_of,
    assign,
    fork_action,
    keep_in_file,
    leave_tweak_mode,
    new_action,
    switch_action,
)
from .curves import copy_curve, copy_settings

# A strip's length follows from the others of its settings.
DERIVED = (
    "frame_start_ui",
    "frame_end_ui",
    "frame_start_raw",
    "frame_end_raw",
    "last_slot_identifier",
    "action_slot_handle",
)


class KeyMotion:
    """Copies the animation of the source's keys to `keys`, which are the target's by the source's names."""

    def __init__(self, source: Any, target: Any, keys: dict[str, Any], undo: Transaction) -> None:
        self.source, self.target, self.undo = source, target, undo
        self.source_keys, self.target_keys = source.data.shape_keys, target.data.shape_keys
        self.paths = {
            self.source_keys.key_blocks[name].path_from_id(): key.path_from_id() for name, key in keys.items()
        }

    def copy(self) -> None:
        original = self.source_keys.animation_data
        if not original:
            return
        driven, keyed = (
            self._on_keys(original.drivers),
            self._on_keys([] if has_solo(original) else curves_in(original)),
        )
        tracks = [each for each in original.nla_tracks if any(self._on_keys(curves_in(strip)) for strip in each.strips)]
        if not (driven or keyed or tracks):
            return
        own = animation_of(self.target_keys, self.undo)
        leave_tweak_mode(self.target_keys, self.undo)
        # A key that is replaced loses its own driver, which would overrule whatever arrives.
        arriving = {path for _, path in [*driven, *keyed]}
        arriving |= {path for track in tracks for strip in track.strips for _, path in self._on_keys(curves_in(strip))}
        for driver in own.drivers:
            if driver.data_path in arriving:
                self.undo.on_commit(own.drivers.remove, driver)
        for curve, path in driven:
            self._copy_driver(curve, path)
        self._make_way(action_blending(original) if keyed else None, bool(tracks))
        for track in own.nla_tracks:
            for strip in [each for each in track.strips if _is_superseded(track, each, arriving)]:
                self.undo.on_commit(remove_strip, self.target_keys, track, strip)
                self.undo.on_commit(delete_if_unused, strip.action)
        if keyed or any(curve.data_path in arriving for curve in curves_in(own)):
            self._copy_keyframes(keyed, arriving)
        for track in tracks:
            self._copy_track(track)

    def _on_keys(self, curves: Any) -> list[tuple[Any, str]]:
        """Return the curves that animate one of the keys, each with its data path on the target."""
        parts = [(curve, *curve.data_path.rpartition(".")) for curve in curves]
        return [(curve, f"{self.paths[key]}.{setting}") for curve, key, _, setting in parts if key in self.paths]

    def _make_way(self, blending: dict[str, Any] | None, needs_nla: bool) -> None:
        """Let new strips, and an active action with this `blending`, play; and what plays now play on as it does."""
        own, undo = self.target_keys.animation_data, self.undo
        playing, solo, before = playing_tracks(own), has_solo(own), action_blending(own)
        pushed = own.action and not solo and blending not in (None, before)
        if solo or needs_nla or pushed:
            for track in own.nla_tracks:
                assign(track, "is_solo", False, undo)
                assign(track, "mute", track not in playing, undo)
            assign(own, "use_nla", True, undo)
        if pushed:
            self._push_down(before)
        if own.action and (solo or pushed):
            undo.on_commit(keep_in_file, own.action)
            switch_action(self.target_keys, None, None, undo)
        for setting, value in (blending or before).items():
            assign(own, setting, value, undo)

    def _push_down(self, blending: dict[str, Any]) -> None:
        own = self.target_keys.animation_data
        track = add_track(own, own.action.name, self.undo)
        strip = track.strips.new(own.action.name, 0, own.action)
        assign_strip_action(strip, own.action, slot_name(own))
        strip.frame_start_ui = strip.action_frame_start
        strip.blend_type, strip.extrapolation = blending["action_blend_type"], blending["action_extrapolation"]
        strip.use_animated_influence = True
        strip.fcurves[0].keyframe_points.clear()
        strip.fcurves[0].keyframe_points.insert(0, blending["action_influence"])

    def _copy_keyframes(self, keyed: list[tuple[Any, str]], arriving: set[str]) -> None:
        """Add curves to a copy of the active action, which takes its place unless the user has worked on that."""
        animation, name = self.target_keys.animation_data, f"{self.target.name} DiLO Shapes"
        earlier, is_untouched = provenance_of(animation), _is_untouched(animation)
        if animation.action:
            self.undo.on_commit(delete_if_unused if is_untouched else keep_in_file, animation.action)
        fork = fork_action(self.target_keys, name, arriving, self.undo)
        for curve, path in keyed:
            copy_curve(curve, curves_of(self.target_keys), path)
        # In a transferred animation's action they count as the user's curves, which Remove leaves playing.
        if not (earlier and earlier.result):
            earlier = Provenance(slot=slot_handle(animation), written=digests(curves_in(animation)))
        sign(fork, earlier, self.undo)

    def _copy_driver(self, original: Any, path: str) -> None:
        drivers = self.target_keys.animation_data.drivers
        curve = drivers.from_existing(src_driver=original)
        self.undo.callback(drivers.remove, curve)
        curve.data_path = path
        for variable in curve.driver.variables:
            for read in variable.targets:
                self._read_own_key(read)
            self._read_own_rig(variable)

    def _read_own_key(self, read: Any) -> None:
        """A driver that reads another of the source's keys reads the target's, if that has it."""
        source, target = self.source, self.target
        ways = (
            (self.source_keys, self.target_keys, ""),
            (source.data, target.data, "shape_keys."),
            (source, target, "data.shape_keys."),
        )
        key, _, setting = read.data_path.rpartition(".")
        shared = {key.path_from_id(): key.path_from_id() for key in self.target_keys.key_blocks} | self.paths
        for source_id, target_id, way in ways:
            if read.id == source_id and key.startswith(way) and key.removeprefix(way) in shared:
                read.id, read.data_path = target_id, f"{way}{shared[key.removeprefix(way)]}.{setting}"

    def _read_own_rig(self, variable: Any) -> None:
        """A variable that reads the source's armature reads the target's, if that has all that it needs."""
        theirs, own = self.source.find_armature(), self.target.find_armature()
        if not (theirs and own):
            return
        twins = {theirs: own, theirs.data: own.data}
        reads = [read for read in variable.targets if read.id in twins]
        try:
            for read in reads:
                if variable.type == "SINGLE_PROP":
                    twins[read.id].path_resolve(read.data_path)
                elif read.bone_target:
                    own.pose.bones[read.bone_target]
        except (ValueError, KeyError):
            return
        for read in reads:
            read.id = twins[read.id]

    def _copy_track(self, original: Any) -> None:
        actions = []
        for strip in original.strips:
            if curves := self._on_keys(curves_in(strip)):
                action = new_action(f"{self.target.name} {strip.action.name}", self.undo)
                own = new_curves(action, self.target_keys)
                for curve, path in curves:
                    copy_curve(curve, own, path)
                actions.append((strip, action))
        track = add_track(self.target_keys.animation_data, original.name, self.undo)
        track.mute = original not in playing_tracks(self.source_keys.animation_data)
        for strip, action in actions:
            # Placed clear of the last one, and only then given its length and its start.
            copy = track.strips.new(strip.name, int(max(strip.frame_start, 0)) + 2, action)
            assign_strip_action(copy, action)
            copy_settings(strip, copy, but=DERIVED)
            for curve in strip.fcurves:
                if own_curve := copy.fcurves.find(curve.data_path):
                    for point in curve.keyframe_points:
                        copy_settings(point, own_curve.keyframe_points.insert(*point.co))
            written, placed = digests(curves_in(copy)), strip_digest(track, copy)
            sign(action, Provenance(slot=first_slot_handle(action), written=written, strip=placed), self.undo)


def _is_untouched(player: Any) -> bool:
    """Return whether the add-on made the action that is played, and the user has not worked on it since."""
    if not (own := provenance_of(player)):
        return False
    edits = edits_of(player.action, own)
    return not (own.kept or is_claimed(player.action, own, edits) or edits.added or edits.changed)


def _is_superseded(track: Any, strip: Any, arriving: set[str]) -> bool:
    """Return whether a strip is an earlier copy, untouched, of nothing but the curves that now arrive."""
    own = provenance_of(strip)
    if not (own and own.strip in ("", strip_digest(track, strip)) and _is_untouched(strip)):
        return False
    return all(curve.data_path in arriving for curve in curves_in(strip))
