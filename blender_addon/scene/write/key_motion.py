"""Give a target's new shape keys the drivers, action and strips that move the source's."""

from contextlib import ExitStack
from typing import Any

from ..compat import assign_slot, curves_in, curves_of, new_curves
from .changes import animation_of, assign, fork_action, own_action
from .curves import copy_curve, copy_settings
from .record import OWN_ACTION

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
    """`keys` are the target's, by the source's names. What they make obsolete is left to `removals`."""

    def __init__(self, source: Any, target: Any, keys: dict[str, Any], undo: ExitStack, removals: ExitStack) -> None:
        self.source, self.target, self.undo, self.removals = source, target, undo, removals
        self.giver, self.taker = source.data.shape_keys, target.data.shape_keys
        self.paths = {self.giver.key_blocks[name].path_from_id(): key.path_from_id() for name, key in keys.items()}

    def copy(self) -> None:
        original = self.giver.animation_data
        if not original:
            return
        driven, keyed = self._on_keys(original.drivers), self._on_keys(curves_in(original))
        tracks = [each for each in original.nla_tracks if any(self._on_keys(curves_in(strip)) for strip in each.strips)]
        if not (driven or keyed or tracks):
            return
        own = animation_of(self.taker, self.undo)
        # A key that is replaced loses its own driver, which would overrule whatever arrives.
        arriving = {path for _, path in [*driven, *keyed]}
        arriving |= {path for track in tracks for strip in track.strips for _, path in self._on_keys(curves_in(strip))}
        for driver in own.drivers:
            if driver.data_path in arriving:
                self.removals.callback(own.drivers.remove, driver)
        for curve, path in driven:
            self._copy_driver(curve, path)
        if not own.action and not own.nla_tracks:
            for setting in ("use_nla", "action_blend_type", "action_extrapolation", "action_influence"):
                assign(own, setting, getattr(original, setting), self.undo)
        if keyed or any(curve.data_path in arriving for curve in curves_in(own)):
            fork_action(self.taker, f"{self.target.name} DiLO Shapes", arriving, self.undo)
            for curve, path in keyed:
                copy_curve(curve, curves_of(self.taker), path)
        for track in own.nla_tracks:
            if track.strips and all(self._is_superseded(strip, arriving) for strip in track.strips):
                self.removals.callback(own.nla_tracks.remove, track)
        for track in tracks:
            self._copy_track(track)

    def _on_keys(self, curves: Any) -> list[tuple[Any, str]]:
        """The curves that belong to one of the keys, each with its path on the target."""
        parts = [(curve, *curve.data_path.rpartition(".")) for curve in curves]
        return [(curve, f"{self.paths[key]}.{setting}") for curve, key, _, setting in parts if key in self.paths]

    def _copy_driver(self, original: Any, path: str) -> None:
        drivers = self.taker.animation_data.drivers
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
            (self.giver, self.taker, ""),
            (source.data, target.data, "shape_keys."),
            (source, target, "data.shape_keys."),
        )
        key, _, setting = read.data_path.rpartition(".")
        shared = {key.path_from_id(): key.path_from_id() for key in self.taker.key_blocks} | self.paths
        for theirs, own, way in ways:
            if read.id == theirs and key.startswith(way) and key.removeprefix(way) in shared:
                read.id, read.data_path = own, f"{way}{shared[key.removeprefix(way)]}.{setting}"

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

    @staticmethod
    def _is_superseded(strip: Any, arriving: set[str]) -> bool:
        """Whether an earlier transfer made this strip, for nothing but what now arrives."""
        own = strip.action and strip.action.get(OWN_ACTION)
        return bool(own) and all(curve.data_path in arriving for curve in curves_in(strip))

    def _copy_track(self, original: Any) -> None:
        tracks = self.taker.animation_data.nla_tracks
        actions = []
        for strip in original.strips:
            if curves := self._on_keys(curves_in(strip)):
                action = own_action(None, f"{self.target.name} {strip.action.name}", self.undo)
                own = new_curves(action, self.taker)
                for curve, path in curves:
                    copy_curve(curve, own, path)
                actions.append((strip, action))
        track = tracks.new()
        self.undo.callback(tracks.remove, track)
        track.name, track.mute = original.name, original.mute
        for strip, action in actions:
            # Placed clear of the last one, and only then given its length and its start.
            copy = track.strips.new(strip.name, int(max(strip.frame_start, 0)) + 2, action)
            assign_slot(copy)
            copy_settings(strip, copy, but=DERIVED)
            for curve in strip.fcurves:
                if own_curve := copy.fcurves.find(curve.data_path):
                    for point in curve.keyframe_points:
                        copy_settings(point, own_curve.keyframe_points.insert(*point.co))
