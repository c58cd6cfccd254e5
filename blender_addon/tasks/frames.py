"""Gather the frames that the backend sends for a target, and make shape keys and root motion of them."""

from collections.abc import Generator

import numpy as np

from ..motion.compact import Blend, compacted
from ..motion.props import rigid_motion
from ..motion.travel import in_place
from ..scene.objects import transformed
from ..scene.read.target import Part, Target
from ..scene.request import Keying, Request
from ..scene.write.animation import Baked
from ..scene.write.poses import parent_spaces, paths
from ..scene.write.verify import CHECKED_FRAMES, Expectation
from ..shared.errors import TransferError
from ..shared.limits import check_size
from ..shared.wire import Message

# A small motion, such as a face's, is measured against this many times its own size instead of the height.
SMALL_MOTION = 3
# A blink or a word on a moving body needs this much of the tolerance that a limb does.
EXPRESSIVE = 0.25
# As a share of the target's size: a smaller difference between the result and what Blender shows cannot be seen.
VISIBLE = 1e-3


class Offsets:
    """World-space offsets from a target's rest, as `values` (T, W, 3), and the `amplitude` (W, 3) of each."""

    def __init__(self, target: Target, count: int) -> None:
        check_size(f"'{target.name}'", TransferError, vertices=target.vertex_count, frames=count)
        self.target, self.values = target, np.zeros((count, target.vertex_count, 3), np.float32)
        self.amplitude = np.zeros(self.values.shape[1:], np.float32)

    def receive(self, chunk: slice, frames: np.ndarray, rest: np.ndarray | float) -> None:
        """Take a run of the body's frames, less `rest`."""
        body = slice(frames.shape[1])
        for vertices, offsets in zip(frames, self.values[chunk, body], strict=True):
            np.subtract(vertices, rest, out=offsets)
            np.maximum(self.amplitude[body], np.abs(offsets), out=self.amplitude[body])

    def blended(self, keying: Keying, share: float) -> Generator[None, None, tuple[Blend, list[Part], float]]:
        """Return shape keys in the parts' own spaces, the parts that they move, and the distance that they may miss by.

        They take a `share` of the tolerance. The values are overwritten on the way.
        """
        target, blend = self.target, Blend(self.values)
        tolerance = share * keying.allowance * min(target.height, SMALL_MOTION * self.amplitude.max())
        if keying.compact:
            blend = yield from compacted(self.values, self.amplitude @ np.ones(3), tolerance)
        deformed = [part for part, own in target.columns.items() if self.amplitude[own].any()]
        for shape in blend.shapes:
            for part in deformed:
                shape[target.columns[part]] = part.within(shape[target.columns[part]])
            yield
        return blend, deformed, tolerance


class Frames:
    """A target's frames: its `offsets`, and the root motion `roots` (T, 4, 4) after them."""

    def __init__(self, target: Target, request: Request) -> None:
        self.target, self.request, self.rest = target, request, target.shape.vertices
        self.is_expressive = False
        self.offsets, self.roots = Offsets(target, request.rows[-1].stop), np.empty((request.rows[-1].stop, 4, 4))

    def view(self, expressive: bool) -> Message:
        """Return the fields that ask for these frames, of a source whose face moves if it is `expressive`."""
        self.is_expressive = expressive
        return {}

    def receive(self, chunk: slice, reply: Message) -> None:
        self.roots[chunk] = reply["root"]
        self.offsets.receive(chunk, reply["deformed"], self.rest)

    def keyed(self, bound: Message) -> Generator[None, None, Baked]:
        """Return the shape keys and root motion for the frames, whose offsets are overwritten on the way."""
        target, request, played, whole = self.target, self.request, self.request.frames, bound["whole"]
        motions = yield from self._motions(request)
        # A face or a masked part adds to whatever carries the target. A whole pose takes its place.
        spaces = (yield from parent_spaces(target, played)) if whole else {}
        rows = checked_rows(request)
        points = {part: self._world_points(part, motions[part], rows) for part in target.columns}
        found = yield from paths(target, motions, spaces, self.offsets.values, whole)
        for part in (part for part, path in found.items() if path.is_sheared):
            self.offsets.amplitude[target.columns[part]] = target.height
        share = EXPRESSIVE if whole and self.is_expressive else 1
        blend, deformed, tolerance = yield from self.offsets.blended(request.keying, share)
        keyed = None if whole else {part.name for part, path in found.items() if path.travels}
        expected = Expectation([played[row] for row in rows], points, slack(target, tolerance), keyed)
        return Baked(target, found, blend, deformed, whole, expected)

    def _world_points(self, part: Part, motion: np.ndarray, rows: list[int]) -> np.ndarray:
        """Return where a part's vertices, or else its pivot, are on some frames (N, V, 3)."""
        rest, offsets = part.standing, self.offsets.values[:, self.target.columns[part]]
        return np.stack([transformed(rest + offsets[row] if part.is_mesh else rest, motion[row]) for row in rows])

    def _motions(self, request: Request) -> Generator[None, None, dict[Part, np.ndarray]]:
        """Return each part's world-space rigid motion (T, 4, 4)."""
        roots, centre = self.roots, self.rest.mean(0)
        if request.keying.in_place:
            roots = np.concatenate([in_place(roots[rows], centre, self.target.height) for rows in request.rows])
        motions = dict.fromkeys(self.target.body, roots)
        for prop, weights in self.target.props.items():
            motions[prop] = roots @ rigid_motion(self.rest, self.offsets.values, weights)
            yield
        return motions


def slack(target: Target, tolerance: float) -> float:
    """Return the distance by which what Blender shows may differ from a result that was keyed within `tolerance`."""
    return 2 * tolerance + VISIBLE * float(np.ptp(target.shape.vertices, axis=0).max())


def checked_rows(request: Request) -> list[int]:
    """Return a few rows from across the takes that play: all but the first are muted unless they are strips."""
    count = request.rows[-1 if request.keying.strips else 0].stop
    return np.linspace(0, count - 1, min(count, CHECKED_FRAMES)).round().astype(int).tolist()
