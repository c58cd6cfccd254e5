"""Gather the frames that the backend sends for a target, and make shape keys and root motion of them."""

from collections.abc import Generator

import numpy as np

from ..motion.compact import Blend, compacted
from ..motion.props import rigid_motion
from ..motion.travel import in_place
from ..scene.objects import transformed
from ..scene.read.target import Part, Target
from ..scene.request import Request
from ..scene.write.animation import Baked
from ..scene.write.poses import parent_spaces, paths
from ..scene.write.verify import CHECKED_FRAMES, Expectation

# A small motion, such as a face's, is measured against this many times its own size instead of the height.
SMALL_MOTION = 3
# A blink or a word on a moving body needs this much of the tolerance that a limb does.
EXPRESSIVE = 0.25
# As a share of the target's size: a smaller difference between the result and what Blender shows cannot be seen.
VISIBLE = 1e-3


class Frames:
    """A target's frames: world-space `offsets` (T, W, 3) from rest, and the root motion `roots` (T, 4, 4) after them.

    `amplitude` (W, 3) is the largest magnitude of each offset.
    """

    def __init__(self, target: Target, count: int) -> None:
        self.target, self.rest = target, target.shape.vertices
        self.offsets, self.roots = np.zeros((count, target.vertex_count, 3), np.float32), np.empty((count, 4, 4))
        self.amplitude = np.zeros(self.offsets.shape[1:], np.float32)

    def receive(self, chunk: slice, deformed: np.ndarray, roots: np.ndarray) -> None:
        self.roots[chunk], body = roots, slice(len(self.rest))
        for vertices, offsets in zip(deformed, self.offsets[chunk, body], strict=True):
            np.subtract(vertices, self.rest, out=offsets)
            np.maximum(self.amplitude[body], np.abs(offsets), out=self.amplitude[body])

    def keyed(self, request: Request, whole: bool, expressive: bool) -> Generator[None, None, Baked]:
        """Return the shape keys and root motion for the frames, whose offsets are overwritten on the way."""
        target, played = self.target, [frame for span in request.spans for frame in span]
        motions = yield from self._motions(request)
        # A face or a masked part adds to whatever carries the target. A whole pose takes its place.
        spaces = (yield from parent_spaces(target, played)) if whole else {}
        rows = _checked_rows(request)
        points = {part: self._world_points(part, motions[part], rows) for part in target.columns}
        found = yield from paths(target, motions, spaces, self.offsets, whole)
        for part in (part for part, path in found.items() if path.is_sheared):
            self.amplitude[target.columns[part]] = target.height
        blend, tolerance = Blend(self.offsets), 0.0
        if request.keying.compact:
            size = min(target.height, SMALL_MOTION * self.amplitude.max()) * (EXPRESSIVE if whole and expressive else 1)
            tolerance = request.keying.tolerance * size
            blend = yield from compacted(self.offsets, self.amplitude @ np.ones(3), tolerance)
        deformed = [part for part, own in target.columns.items() if self.amplitude[own].any()]
        for shape in blend.shapes:
            for part in deformed:
                shape[target.columns[part]] = part.within(shape[target.columns[part]])
            yield
        keyed = None if whole else {part.name for part, path in found.items() if path.travels}
        slack = 2 * tolerance + VISIBLE * np.ptp(self.rest, axis=0).max()
        expected = Expectation([played[row] for row in rows], points, slack, keyed)
        return Baked(target, found, blend, deformed, whole, expected)

    def _world_points(self, part: Part, motion: np.ndarray, rows: list[int]) -> np.ndarray:
        """Return where a part's vertices, or else its pivot, are on some frames (N, V, 3)."""
        rest = transformed(part.local.vertices if part.is_mesh else part.pivot[None], part.world)
        offsets = self.offsets[:, self.target.columns[part]]
        return np.stack([transformed(rest + offsets[row] if part.is_mesh else rest, motion[row]) for row in rows])

    def _motions(self, request: Request) -> Generator[None, None, dict[Part, np.ndarray]]:
        """Return each part's world-space rigid motion (T, 4, 4)."""
        roots, centre = self.roots, self.rest.mean(0)
        if request.keying.in_place:
            roots = np.concatenate([in_place(roots[rows], centre, self.target.height) for rows in request.rows])
        motions = dict.fromkeys(self.target.body, roots)
        for prop, weights in self.target.props.items():
            motions[prop] = roots @ rigid_motion(self.rest, self.offsets, weights)
            yield
        return motions


def _checked_rows(request: Request) -> list[int]:
    """Return a few rows from across the takes that play: all but the first are muted unless they are strips."""
    count = request.rows[-1 if request.keying.strips else 0].stop
    return np.linspace(0, count - 1, min(count, CHECKED_FRAMES)).round().astype(int).tolist()
