"""Gather the frames that the backend sends for a target, and make shape keys and root motion of them."""

from collections.abc import Generator

import numpy as np

from ..motion.compact import Blend, compacted, probed
from ..motion.offsets import Offsets, Term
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
from ..shared.schedule import SURVEY_FRAMES
from ..shared.wire import Message

# A small motion, such as a face's, is measured against this many times its own size instead of the height.
SMALL_MOTION = 3
# A blink or a word on a moving body needs this much of the tolerance that a limb does.
EXPRESSIVE = 0.25
# As a share of the target's size: a smaller difference between the result and what Blender shows cannot be seen.
VISIBLE = 1e-3


def receive_offsets(offsets: Offsets, target: Target, chunk: slice, values: np.ndarray | None) -> None:
    """Add a run of frames' values (T, V, 3), if any, to the offsets of the target's body."""
    if values is not None:
        check_whole(target, offsets.count)
        offsets.add(chunk, slice(values.shape[1]), values)


def check_whole(target: Target, count: int) -> None:
    """Raise an error unless so many frames of all the target's vertices can be held."""
    check_size(f"'{target.name}'", TransferError, vertices=target.vertex_count, frames=count)


def blended(
    offsets: Offsets, target: Target, keying: Keying, share: float, is_sheared: bool = False
) -> Generator[None, None, tuple[Blend, list[Part], float]]:
    """Return shape keys in the parts' own spaces, the parts that they move, and the distance that they may miss by.

    They take a `share` of the tolerance. The offsets, which are in world space, may be overwritten on the way.
    """
    blend, tolerance = None, 0.0
    if keying.compact:
        pool = yield from probed(offsets)
        amplitude = float(max(offsets.amplitude.max(), -pool.min(initial=0), pool.max(initial=0)))
        tolerance = share * keying.allowance * min(target.height, np.inf if is_sheared else SMALL_MOTION * amplitude)
        blend = yield from compacted(offsets, pool, tolerance)
    if not blend:
        check_whole(target, offsets.count)
        blend = Blend((yield from offsets.whole()))
    moving = offsets.moving
    deformed = [part for part, own in target.columns.items() if moving[own].any()]
    for shape in blend.shapes:
        for part in deformed:
            shape[target.columns[part]] = part.within(shape[target.columns[part]])
        yield
    return blend, deformed, tolerance


class Frames:
    """A target's frames: its `offsets`, and the root motion `roots` (T, 4, 4) after them.

    Compact keys of more than a few frames are found from the `poses` (T, P, 3, 4) of the binding's parts, and from the
    `moves` (Q, 3, T) of points of the skin.
    """

    def __init__(self, target: Target, request: Request) -> None:
        self.target, self.request, self.rest = target, request, target.shape.vertices
        count, self.is_expressive = request.rows[-1].stop, False
        self.offsets, self.roots = Offsets(count, target.vertex_count), np.empty((count, 4, 4))
        self.by_parts = request.keying.compact and request.tuning.is_whole and count > SURVEY_FRAMES
        self.poses: list[np.ndarray] = []
        self.moves: np.ndarray | None = None
        if not self.by_parts:
            check_whole(target, count)

    @property
    def needs(self) -> str | None:
        """The operation whose reply `keyed` needs too."""
        return "binding" if self.by_parts else None

    def view(self, expressive: bool) -> Message:
        """Return the fields that ask for these frames, of a source whose face moves if it is `expressive`."""
        self.is_expressive = expressive
        return {"view": "parts"} if self.by_parts else {}

    def receive(self, chunk: slice, reply: Message) -> None:
        self.roots[chunk] = reply["root"]
        if not self.by_parts:
            return receive_offsets(self.offsets, self.target, chunk, reply["deformed"] - self.rest)
        receive_offsets(self.offsets, self.target, chunk, reply["offsets"])
        self.poses.append(np.concatenate([reply["rotations"], reply["positions"][..., None]], 3))
        if (moves := reply["moves"]) is not None:
            if self.moves is None:
                self.moves = np.zeros((*moves.shape[1:], len(self.roots)), np.float32)
            self.moves[..., chunk] = moves.transpose(1, 2, 0)

    def keyed(self, bound: Message) -> Generator[None, None, Baked]:
        """Return the shape keys and root motion for the frames, whose offsets may be overwritten on the way."""
        target, request, played, whole = self.target, self.request, self.request.frames, bound["whole"]
        if self.by_parts and len(bound["joints"]) > 1:
            binding = bound["joints"], bound["parts"], bound["weights"]
            terms = [Term.skinning(self.rest, *binding, np.concatenate(self.poses))]
            terms += [] if self.moves is None else [Term(bound["points"], bound["shares"], self.moves)]
            self.offsets.add_terms(terms, self.rest)
        motions = yield from self._motions(request)
        # A face or a masked part adds to whatever carries the target. A whole pose takes its place.
        spaces = (yield from parent_spaces(target, played)) if whole else {}
        rows = checked_rows(request)
        points = yield from self._world_points(motions, rows)
        found = yield from paths(target, motions, spaces, self.offsets, whole)
        share, is_sheared = EXPRESSIVE if whole and self.is_expressive else 1, any(p.is_sheared for p in found.values())
        blend, deformed, tolerance = yield from blended(self.offsets, target, request.keying, share, is_sheared)
        keyed = None if whole else {part.name for part, path in found.items() if path.travels}
        expected = Expectation([played[row] for row in rows], points, slack(target, tolerance), keyed)
        return Baked(target, found, blend, deformed, whole, expected)

    def _world_points(
        self, motions: dict[Part, np.ndarray], rows: list[int]
    ) -> Generator[None, None, dict[Part, np.ndarray]]:
        """Return where each part's vertices, or else its pivot, are on some frames (N, V, 3)."""
        points: dict[Part, list[np.ndarray]] = {part: [] for part in self.target.columns}
        for row in rows:
            frame = self.offsets.frame(row)
            for part, own in self.target.columns.items():
                points[part].append(
                    transformed(part.standing + (frame[own] if part.is_mesh else 0), motions[part][row])
                )
            yield
        return {part: np.stack(each) for part, each in points.items()}

    def _motions(self, request: Request) -> Generator[None, None, dict[Part, np.ndarray]]:
        """Return each part's world-space rigid motion (T, 4, 4)."""
        roots, centre = self.roots, self.rest.mean(0)
        if request.keying.in_place:
            roots = np.concatenate([in_place(roots[rows], centre, self.target.height) for rows in request.rows])
        motions = dict.fromkeys(self.target.body, roots)
        for prop, weights in self.target.props.items():
            motions[prop] = roots @ (yield from rigid_motion(self.rest, self.offsets, weights))
        return motions


def slack(target: Target, tolerance: float) -> float:
    """Return the distance by which what Blender shows may differ from a result that was keyed within `tolerance`."""
    return 2 * tolerance + VISIBLE * float(np.ptp(target.shape.vertices, axis=0).max())


def checked_rows(request: Request) -> list[int]:
    """Return a few rows from across the takes that play: all but the first are muted unless they are strips."""
    count = request.rows[-1 if request.keying.strips else 0].stop
    return np.linspace(0, count - 1, min(count, CHECKED_FRAMES)).round().astype(int).tolist()
