"""Transfer an animation, from start to finish."""

from collections.abc import Generator
from contextlib import closing

import numpy as np

from .errors import TransferError
from .job import Job, Progress, Steps, connected, showing
from .link.client import Client
from .link.limits import check_size
from .motion.compact import Blend, compacted
from .motion.props import grip_motion
from .motion.travel import in_place
from .request import Request
from .scene.objects import keeping_frame
from .scene.poses import parent_spaces, paths
from .scene.shape import Survey
from .scene.source import Source
from .scene.target import Target, read_target
from .scene.write import Baked, write_animation

# A small motion, such as a face's, is measured against this many times its own size instead of the height.
SMALL_MOTION = 3
# A blink or a word on a moving body needs this much of the tolerance that a limb does.
EXPRESSIVE = 0.25


def bake(request: Request) -> Steps[None]:
    """All targets change in the last step, which yields a summary, or none does. Closing the generator cancels."""
    _check(request)
    source, tuning = Source(request.source, request.takes), request.tuning
    targets = []
    for character in request.targets:
        with keeping_frame() as scene:  # So that the result does not depend on where the playhead is.
            scene.frame_set(request.spans[0][0])
            targets.append(read_target(character, tuning.target_mask))
        check_size(f"'{character.name}'", TransferError, vertices=targets[-1].vertex_count, frames=len(source.frames))
        yield Progress("Reading the meshes")
    results, summaries = [], []
    with closing(source), closing((yield from connected())) as client:
        survey = yield from showing(source.survey(tuning.source_mask), Progress("Reading the meshes"))
        for target in targets:
            baked, report = yield from _onto(client, source, survey, target, request)
            results.append(baked)
            summaries.append(f"onto '{target.name}' as {len(baked.blend.shapes)} keys ({report})")
        yield from showing(source.check_unchanged(survey), Progress("Writing the keys", 0.99))
    write_animation(request, results)
    yield Progress(f"{len(source.frames)} frames {'; '.join(summaries)}", 1.0)


def _check(request: Request) -> None:
    seen = dict.fromkeys(request.source.parts, "both source and target; choose two meshes")
    for name in (name for target in request.targets for name in target.parts):
        if name in seen:
            raise TransferError(f"'{name}' is {seen[name]}")
        seen[name] = "in two of the targets"
    if not request.takes or (len(request.takes) > 1 and any(take.action is None for take in request.takes)):
        raise TransferError("Choose at least one action")
    if not all(take.frames for take in request.takes):
        raise TransferError("The frame range ends before it starts")
    if not request.keying.tolerance > 0:
        raise TransferError(f"The tolerance must be above zero, not {request.keying.tolerance}")
    check_size(f"'{request.source.name}'", TransferError, frames=request.rows[-1].stop)


def _onto(client: Client, source: Source, survey: Survey, target: Target, request: Request) -> Steps[tuple[Baked, str]]:
    count, rest = len(source.frames), target.shape.vertices
    offsets, roots = np.zeros((count, target.vertex_count, 3), np.float32), np.empty((count, 4, 4))

    def take(chunk: slice, deformed: np.ndarray, root: np.ndarray) -> None:
        np.subtract(deformed, rest, out=offsets[chunk, : len(rest)])
        roots[chunk] = root

    with closing(Job(client, survey, target, request.tuning, keys=False)) as job:
        bound = yield from job.bound()
        yield from job.move(count, f"'{target.name}': frame", source.read, take)
    if request.keying.in_place:
        roots = np.concatenate([in_place(roots[rows], rest.mean(0), target.height) for rows in request.rows])
    fineness = EXPRESSIVE if source.is_expressive and bound["whole"] else 1
    keying = _keyed(target, offsets, roots, request, bound["whole"], fineness)
    return (yield from showing(keying, Progress(f"'{target.name}': making keys", 0.99))), bound["summary"]


def _keyed(
    target: Target, offsets: np.ndarray, roots: np.ndarray, request: Request, whole: bool, fineness: float
) -> Generator[None, None, Baked]:
    motions = dict.fromkeys(target.body, roots)
    for prop, grip in target.props.items():
        motions[prop] = roots @ grip_motion(target.shape.vertices, offsets, grip) if whole else roots
        yield
    # A face or a masked part adds to whatever carries the target. A whole pose takes its place.
    spaces = (yield from parent_spaces(target, [frame for span in request.spans for frame in span])) if whole else {}
    found = yield from paths(target, motions, spaces, offsets)
    reach = np.zeros(offsets.shape[1:], np.float32)
    for frame in offsets:
        np.maximum(reach, np.abs(frame), out=reach)
        yield
    reach, blend = reach.max(1), Blend(offsets)
    if request.keying.compact:
        size = min(target.height, SMALL_MOTION * reach.max())
        blend = yield from compacted(offsets, reach, fineness * request.keying.tolerance * size)
    return Baked(target, found, blend, [part for part, own in target.columns.items() if reach[own].any()], whole)
