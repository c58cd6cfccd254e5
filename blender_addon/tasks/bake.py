"""Transfer an animation, from start to finish."""

from contextlib import closing
from dataclasses import replace

from ..client.client import Client
from ..scene.objects import any_object, transformed
from ..scene.ownership.rigs import has_result_rig, was_rigged, without_result_rigs
from ..scene.read.attachments import with_attachments
from ..scene.read.edits import EditWatch
from ..scene.read.shape import Rig, Survey
from ..scene.read.skeleton_source import source_of
from ..scene.read.source import Source
from ..scene.read.target import read_target
from ..scene.request import Character, Output, Request, check_distinct
from ..scene.rig.own_rig import read_own_rig
from ..scene.timeline import current_frame, keeping_frame, set_frame
from ..scene.write.animation import Baked, write_animation
from ..shared.errors import TransferError
from ..shared.limits import check_size
from .bone_frames import NewRigFrames, OwnRigFrames
from .frames import Frames
from .job import Job, Progress, Steps, ask, connected, showing

Gatherer = Frames | NewRigFrames | OwnRigFrames


def bake(request: Request) -> Steps[None]:
    """All targets change in the last step, which yields a summary, or none does. Closing the generator cancels."""
    watch = EditWatch()
    return watch.watching(_bake(request, watch))


def _bake(request: Request, watch: EditWatch) -> Steps[None]:
    _check(request)
    source, tuning = source_of(request.source, request.takes), request.tuning
    gatherers = []
    for character in request.targets:
        with keeping_frame() as scene:  # So that the result does not depend on where the playhead is.
            if source.frames != [(None, current_frame())]:
                set_frame(scene, request.spans[0][0])
            gatherers.append(_gatherer(character, request))
        yield Progress("Reading the meshes")
    results, summaries = [], []
    with closing(source), closing((yield from connected())) as client:
        survey = yield from showing(source.survey(tuning.source_mask), Progress("Reading the meshes"))
        while gatherers:
            baked, report = yield from _onto(client, source, survey, gatherers.pop(0), request)
            results.append(baked)
            summaries.append(f"onto '{baked.target.name}' as {_described(baked)} ({report})")
        yield from showing(source.check_unchanged(survey, watch.disturbed), Progress("Writing the keys", 0.99))
    earlier = write_animation(request, results)
    yield Progress(f"{len(source.frames)} frames {'; '.join(summaries)}{earlier.summary}", 1.0)


def _check(request: Request) -> None:
    check_distinct(request.source.parts, (name for target in request.targets for name in target.parts))
    if not request.takes or (len(request.takes) > 1 and any(take.action is None for take in request.takes)):
        raise TransferError("Choose at least one action")
    if not request.keying.tolerance > 0:
        raise TransferError(f"The tolerance must be above zero, not {request.keying.tolerance}")
    if request.keying.output is not Output.SHAPE_KEYS and not request.tuning.is_whole:
        raise TransferError("An armature takes the whole motion; use shape keys with a mask or another strength")
    check_size(f"'{request.source.name}'", TransferError, frames=request.rows[-1].stop)


def _gatherer(character: Character, request: Request) -> Gatherer:
    """Read a target, and return what will gather its frames."""
    objects, output = list(map(any_object, character.parts)), request.keying.output
    # An armature from the Rig button is the character's own.
    has_own = any(was_rigged(obj) and not has_result_rig(obj) for obj in objects)
    is_own = output is Output.OWN_ARMATURE or (output is Output.NEW_ARMATURE and has_own)
    with without_result_rigs([] if is_own else with_attachments(objects)):
        target = read_target(character, request.tuning.target_mask, dressed=True)
    if not is_own:
        return (Frames if output is Output.SHAPE_KEYS else NewRigFrames)(target, request)
    rig = read_own_rig(target)
    sent = Rig(rig.names, rig.parents, transformed(rig.rest[:, :3, 3], rig.world), rig.skin)
    return OwnRigFrames(replace(target, shape=replace(target.shape, rig=sent)), request, rig)


def _onto(
    client: Client, source: Source, survey: Survey, frames: Gatherer, request: Request
) -> Steps[tuple[Baked, str]]:
    name, view = frames.target.name, frames.view(source.is_expressive)
    with closing(Job(client, survey, frames.target, request.tuning, keys=False)) as job:
        bound = yield from job.move(len(source.frames), f"'{name}': frame", source.motion, frames.receive, **view)
        if frames.needs:
            bound |= yield from ask(client, frames.needs, f"'{name}': making keys", job=job.number)
    return (yield from showing(frames.keyed(bound), Progress(f"'{name}': making keys", 0.99))), bound["summary"]


def _described(baked: Baked) -> str:
    keys = f"{len(baked.blend.shapes)} keys"
    if not baked.bones:
        return keys
    return f"{baked.bones.keys.keyed.sum()} bones" + f" and {keys}" * bool(baked.deformed)
