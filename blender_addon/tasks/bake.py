"""Transfer an animation, from start to finish."""

from contextlib import closing

from ..client.client import Client
from ..scene.read.edits import EditWatch
from ..scene.read.shape import Survey
from ..scene.read.source import Source
from ..scene.read.target import Target, read_target
from ..scene.request import Request, check_distinct
from ..scene.timeline import current_frame, keeping_frame, set_frame
from ..scene.write.animation import Baked, write_animation
from ..shared.errors import TransferError
from ..shared.limits import check_size
from .frames import Frames
from .job import Job, Progress, Steps, connected, showing


def bake(request: Request) -> Steps[None]:
    """All targets change in the last step, which yields a summary, or none does. Closing the generator cancels."""
    watch = EditWatch()
    return watch.watching(_bake(request, watch))


def _bake(request: Request, watch: EditWatch) -> Steps[None]:
    _check(request)
    source, tuning = Source(request.source, request.takes), request.tuning
    targets = []
    for character in request.targets:
        with keeping_frame() as scene:  # So that the result does not depend on where the playhead is.
            if source.frames != [(None, current_frame())]:
                set_frame(scene, request.spans[0][0])
            targets.append(read_target(character, tuning.target_mask, dressed=True))
        check_size(f"'{character.name}'", TransferError, vertices=targets[-1].vertex_count, frames=len(source.frames))
        yield Progress("Reading the meshes")
    results, summaries = [], []
    with closing(source), closing((yield from connected())) as client:
        survey = yield from showing(source.survey(tuning.source_mask), Progress("Reading the meshes"))
        for target in targets:
            baked, report = yield from _onto(client, source, survey, target, request)
            results.append(baked)
            summaries.append(f"onto '{target.name}' as {len(baked.blend.shapes)} keys ({report})")
        yield from showing(source.check_unchanged(survey, watch.disturbed), Progress("Writing the keys", 0.99))
    earlier = write_animation(request, results)
    yield Progress(f"{len(source.frames)} frames {'; '.join(summaries)}{earlier.summary}", 1.0)


def _check(request: Request) -> None:
    check_distinct(request.source.parts, (name for target in request.targets for name in target.parts))
    if not request.takes or (len(request.takes) > 1 and any(take.action is None for take in request.takes)):
        raise TransferError("Choose at least one action")
    if not request.keying.tolerance > 0:
        raise TransferError(f"The tolerance must be above zero, not {request.keying.tolerance}")
    check_size(f"'{request.source.name}'", TransferError, frames=request.rows[-1].stop)


def _onto(client: Client, source: Source, survey: Survey, target: Target, request: Request) -> Steps[tuple[Baked, str]]:
    count = len(source.frames)
    frames = Frames(target, count)
    with closing(Job(client, survey, target, request.tuning, keys=False)) as job:
        bound = yield from job.move(count, f"'{target.name}': frame", source.read, frames.receive)
    keying = frames.keyed(request, bound["whole"], source.is_expressive)
    return (yield from showing(keying, Progress(f"'{target.name}': making keys", 0.99))), bound["summary"]
