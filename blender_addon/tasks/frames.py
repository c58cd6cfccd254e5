"""Gather the frames that the backend sends for a target, and make shape keys and root motion of them."""

from collections.abc import Generator

import numpy as np

from ..motion.compact import Blend, compacted
from ..motion.props import grip_motion
from ..motion.travel import in_place
from ..scene.read.target import Part, Target
from ..scene.write.animation import Baked
from ..scene.write.poses import parent_spaces, paths
from .request import Request

# A small motion, such as a face's, is measured against this many times its own size instead of the height.
SMALL_MOTION = 3
# A blink or a word on a moving body needs this much of the tolerance that a limb does.
EXPRESSIVE = 0.25


class Frames:
    """World-space `offsets` (T, W, 3) of all parts where they stand, and the `roots` (T, 4, 4) that then move them."""

    def __init__(self, target: Target, count: int) -> None:
        self.target, self.rest = target, target.shape.vertices
        self.offsets, self.roots = np.zeros((count, target.vertex_count, 3), np.float32), np.empty((count, 4, 4))
        self.reach = np.zeros(self.offsets.shape[1:], np.float32)

    def take(self, chunk: slice, deformed: np.ndarray, roots: np.ndarray) -> None:
        self.roots[chunk], body = roots, slice(len(self.rest))
        for vertices, offsets in zip(deformed, self.offsets[chunk, body], strict=True):
            np.subtract(vertices, self.rest, out=offsets)
            np.maximum(self.reach[body], np.abs(offsets), out=self.reach[body])

    def keyed(self, request: Request, whole: bool, expressive: bool) -> Generator[None, None, Baked]:
        target, played = self.target, [frame for span in request.spans for frame in span]
        motions = yield from self._motions(request)
        # A face or a masked part adds to whatever carries the target. A whole pose takes its place.
        spaces = (yield from parent_spaces(target, played)) if whole else {}
        found = yield from paths(target, motions, spaces, self.offsets)
        for part in (part for part, path in found.items() if path.is_sheared):
            self.reach[target.columns[part]] = target.height
        blend = Blend(self.offsets)
        if request.keying.compact:
            size = min(target.height, SMALL_MOTION * self.reach.max()) * (EXPRESSIVE if whole and expressive else 1)
            blend = yield from compacted(self.offsets, self.reach @ np.ones(3), request.keying.tolerance * size)
        deformed = [part for part, own in target.columns.items() if self.reach[own].any()]
        for shape in blend.shapes:
            for part in deformed:
                shape[target.columns[part]] = part.within(shape[target.columns[part]])
            yield
        return Baked(target, found, blend, deformed, whole)

    def _motions(self, request: Request) -> Generator[None, None, dict[Part, np.ndarray]]:
        """Each part's rigid motion (T, 4, 4)."""
        roots, centre = self.roots, self.rest.mean(0)
        if request.keying.in_place:
            roots = np.concatenate([in_place(roots[rows], centre, self.target.height) for rows in request.rows])
        motions = dict.fromkeys(self.target.body, roots)
        for prop, grip in self.target.props.items():
            motions[prop] = roots @ grip_motion(self.rest, self.offsets, grip)
            yield
        return motions
