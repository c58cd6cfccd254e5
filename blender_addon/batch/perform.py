"""Do one job: transfer, and write its outputs."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..scene.files import hide, linked_files
from ..scene.formats import check_exporter
from ..scene.objects import current_scene, scene_object
from ..scene.read.key_source import key_names
from ..scene.read.takes import stepping, take_of
from ..shared.clash import Clash
from ..shared.output import check_file, check_not_input
from ..tasks.bake import bake
from ..tasks.copy_keys import copy_keys
from ..tasks.job import Steps
from ..tasks.request import Character, Keying, KeysRequest, Request, Take
from .cast import Cast, assemble, chosen
from .jobs import Clip, Job, Settings, is_blend
from .outputs import write_outputs


@dataclass(frozen=True)
class Outcome:
    """The transfer's summary, its clips on the timeline, and the files that the scene referred to."""

    summary: str
    clips: list[Clip]
    linked: list[Path]


def perform(job: Job) -> Outcome:
    for output in job.outputs:
        check_exporter(output)
        check_file(output)
    exports = tuple(output for output in job.outputs if not is_blend(output))
    if not (job.settings.separate_actions and exports):
        return _perform(job)
    # Exports are sampled from the timeline, so for them the actions always follow one another.
    if blends := tuple(filter(is_blend, job.outputs)):
        _perform(replace(job, outputs=blends))
    return _perform(replace(job, outputs=exports, settings=replace(job.settings, separate_actions=False)))


def _perform(job: Job) -> Outcome:
    cast, linked = assemble(job), linked_files()
    for output in job.outputs:
        check_not_input(output, linked)
    if cast.source and not job.wants_keys:
        summary, clips = _animate(cast.source, cast, job.settings)
    else:
        summary, clips = _give_keys(cast, job.settings)
    hide(cast.visitors)  # They stand in the same spot, and would cover the result.
    write_outputs(job, [scene_object(name) for target in cast.targets for name in target.parts], clips)
    return Outcome(summary, clips, linked)


def _animate(source: Character, cast: Cast, settings: Settings) -> tuple[str, list[Clip]]:
    actions: list[str | None] = [*cast.actions] or [None]
    takes = tuple(_take(source, action, settings) for action in actions)
    keying = Keying(not settings.key_per_frame, settings.tolerance, not settings.separate_actions, settings.in_place)
    request = Request(source, cast.targets, takes, settings.tuning, keying)
    return _shown(bake(request)), list(map(Clip, takes, request.spans))


def _give_keys(cast: Cast, settings: Settings) -> tuple[str, list[Clip]]:
    source, keys = cast.source.parts[0] if cast.source else None, settings.keys
    if source:
        keys = tuple(chosen(keys, key_names(scene_object(source)), f"'{source}' has no shape key"))
    targets = tuple(target.parts[0] for target in cast.targets)
    request = KeysRequest(source, targets, keys or None, Clash(settings.clash), settings.tuning)
    take = _take(cast.source, None, settings)
    return _shown(copy_keys(request)), [Clip(take, take.frames)]


def _take(source: Character | None, action: str | None, settings: Settings) -> Take:
    if source and not settings.frames:
        return take_of(source, action, settings.step)
    first, last = settings.frames or (current_scene().frame_start, current_scene().frame_end)
    return Take(stepping(first, last, settings.step), action)


def _shown(steps: Steps[None]) -> str:
    """Print the progress, and return its last line."""
    text = ""
    for progress in steps:
        if progress.text != text:
            print(text := progress.text, flush=True)
    return text
