"""Put curves where they play: into the active action, or into an action and a strip for each take."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ...tasks.request import Request
from ..compat import assign_slot, curves_in, curves_of, new_curves, slots_for
from .changes import animation_of, assign, fork_action, own_action, switch_action
from .record import BAKED_ACTION

LINEAR = 1  # The number of "LINEAR" among a keyframe's interpolations.
# Each curve's data path, index and values, which are NaN on frames without a keyframe.
Channels = list[tuple[str, int, np.ndarray]]


class Tracks:
    def __init__(self, request: Request, undo: ExitStack) -> None:
        self.request, self.undo = request, undo

    def add(
        self,
        owners: list[Any],
        name: str,
        kind: str,
        channels: Callable[[slice], Channels],
        rivals: Collection[str] = (),
    ) -> None:
        """Animate data-blocks alike, by the `channels` for some of all frames, and by no curves on `rivals` paths."""
        request = self.request
        if not owners:
            return
        keeping = [owner for owner in owners if self._keeps_action(owner, f"{name} DiLO {kind}", set(rivals))]
        if request.takes[0].action is not None:
            for number, (take, rows, span) in enumerate(zip(request.takes, request.rows, request.spans, strict=True)):
                action = self._action(f"{name} {take.action} {kind}", owners[0], take.frames, channels(rows))
                for owner in owners:
                    self._add_strip(owner, action, str(take.action), span.start, first=number == 0)
            return
        frames, curves = request.spans[0], channels(request.rows[0])
        for owner in keeping:
            _add_curves(curves_of(owner), frames, curves)
        if sharing := [owner for owner in owners if owner not in keeping]:
            action = self._action(f"{name} DiLO {kind}", sharing[0], frames, curves)
            for owner in sharing:
                switch_action(owner, action, slots_for(action, owner)[0], self.undo)

    def _keeps_action(self, owner: Any, name: str, rivals: set[str]) -> bool:
        """Whether its action has curves that are not in the way. If that action would have to change, a copy does."""
        animation = animation_of(owner, self.undo)
        paths = {curve.data_path for curve in curves_in(animation)}
        if kept := bool(paths - rivals):
            if paths & rivals or self.request.takes[0].action is None:
                fork_action(owner, name, rivals, self.undo)
        else:
            switch_action(owner, None, None, self.undo)
            assign(animation, "action_influence", 1.0, self.undo)
            assign(animation, "action_blend_type", "REPLACE", self.undo)
        return kept

    def _action(self, name: str, owner: Any, frames: range, channels: Channels) -> Any:
        action = own_action(None, name, self.undo)
        action[BAKED_ACTION] = True
        _add_curves(new_curves(action, owner), frames, channels)
        return action

    def _add_strip(self, owner: Any, action: Any, name: str, start: int, first: bool) -> None:
        """A track each, since exporters make one animation of all tracks that have the same name."""
        animation = owner.animation_data
        assign(animation, "use_nla", True, self.undo)
        track = animation.nla_tracks.new()
        self.undo.callback(animation.nla_tracks.remove, track)
        track.name, track.mute = name, not (first or self.request.keying.strips)
        strip = track.strips.new(name, start, action)
        assign_slot(strip)
        strip.extrapolation = "HOLD" if first or not self.request.keying.strips else "HOLD_FORWARD"


def _add_curves(curves: Any, frames: Iterable[int], channels: Channels) -> None:
    all_times = np.array(frames, np.float32)
    for path, index, all_values in channels:
        times, values = all_times[~np.isnan(all_values)], all_values[~np.isnan(all_values)]
        # A keyframe between two of the same value says nothing.
        needed = np.ones(len(values), bool)
        needed[1:-1] = (values[1:-1] != values[:-2]) | (values[1:-1] != values[2:])
        points = np.column_stack([times, values.astype(np.float32)])[needed]
        curve = curves.new(path, index=index)
        curve.keyframe_points.add(len(points))
        curve.keyframe_points.foreach_set("co", points.ravel())
        curve.keyframe_points.foreach_set("interpolation", np.full(len(points), LINEAR, np.int32))
        curve.update()
