"""Run one job: transfer, and write its outputs."""

from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import bpy

from ..motion.compact import MAX_MORPH_TARGETS
from ..scene.files import frame_rate, hide, is_rigged, linked_files
from ..scene.formats import check_exporter
from ..scene.objects import scene_object
from ..scene.read.key_source import key_names, shared_key_names
from ..scene.read.takes import current_pose
from ..scene.request import Character, KeysRequest, Request
from ..shared.clash import Clash
from ..shared.output import check_file, check_not_input
from ..tasks.bake import bake
from ..tasks.copy_keys import copy_keys
from ..tasks.job import Steps
from ..tasks.rigging import rig
from .contact_sheet import source_rows, write_sheet
from .jobs import Clip, Job, Settings, has_morph_targets, is_blend, is_sheet
from .loading import Loaded, load, matching, with_rate
from .outputs import write_outputs
from .timing import at_rate, retime, whole_rate


@dataclass(frozen=True)
class Outcome:
    """The transfer's summary, its clips on a timeline of `rate` frames a second, and the files that the scene uses."""

    summary: str
    clips: list[Clip]
    rate: float
    linked: list[Path]


def run_job(job: Job) -> Outcome:
    """One bake serves all outputs, unless some exports need another than a .blend does."""
    for output in job.outputs:
        if not is_sheet(output):
            check_exporter(output)
        check_file(output)
    loaded, linked = load(job), linked_files()
    for output in job.outputs:
        check_not_input(output, linked)
    settings, tolerance = job.settings, 0.0
    if not any(map(is_blend, job.outputs)):
        # Exporters sample whole frames of the timeline, so the actions follow one another and must end on such.
        loaded, settings = with_rate(loaded, whole_rate(loaded.takes)), replace(settings, separate_actions=False)
        if (
            any(map(has_morph_targets, job.outputs))
            and job.wants_clips
            and not (settings.key_per_frame or settings.keys_bones)
        ):
            # The export's own choice of keys then has all of the tolerance.
            tolerance, settings = settings.tolerance, replace(settings, key_per_frame=True)
    if loaded.source and job.wants_clips:
        summary, clips = _animate(loaded.source, loaded, settings)
    elif settings.rig:
        summary, pose = _printed(rig(loaded.targets, settings.tuning, settings.t_pose)), current_pose()
        clips = [Clip(pose, pose.times)]
    else:
        summary, clips = _copy_keys(loaded, settings)
    parts = [scene_object(name) for target in loaded.targets for name in target.parts]
    later = _needing_another_bake(job, loaded, parts)
    outputs = [each for each in job.outputs if each not in later]
    for sheet in filter(is_sheet, outputs):
        takes = [replace(take, speed=1.0) for take in loaded.takes]  # The source has been retimed.
        write_sheet(sheet, clips, source_rows(loaded.source, takes) if loaded.source else [], loaded.targets)
    # The source stands in the same spot, and would cover the result.
    hide(block for block in loaded.imported if isinstance(block, bpy.types.Object) and block.users_scene)
    write_outputs(replace(job, outputs=tuple(filterfalse(is_sheet, outputs))), parts, clips, tolerance)
    if later:
        return run_job(replace(job, outputs=later))
    return Outcome(summary, clips, frame_rate(), [*linked, *linked_files()])


def _needing_another_bake(job: Job, loaded: Loaded, parts: list[Any]) -> tuple[Path, ...]:
    """Return the exports that the bake for a .blend does not suit."""
    exports = tuple(output for output in job.outputs if not is_blend(output))
    if exports == job.outputs:
        return ()
    on_whole_frames, keys_bones = whole_rate(loaded.takes) == frame_rate(), job.settings.keys_bones
    is_long = job.wants_clips and sum(len(take.frames) for take in loaded.takes) > MAX_MORPH_TARGETS

    def is_suited(output: Path) -> bool:
        has_own_times = output.suffix.lower() == ".glb" and job.wants_clips and (keys_bones or not is_rigged(parts))
        is_too_long = is_long and has_morph_targets(output) and not keys_bones
        return (on_whole_frames or has_own_times or is_sheet(output)) and not is_too_long

    return tuple(output for output in exports if job.settings.separate_actions or not is_suited(output))


def _animate(source: Character, loaded: Loaded, settings: Settings) -> tuple[str, list[Clip]]:
    request = Request(source, loaded.targets, loaded.takes, settings.tuning, settings.keying)
    # The source is read on its own frames, since drivers and modifiers that count them cannot be retimed.
    with at_rate(frame_rate() * loaded.speed):
        summary = _printed(bake(request))
    retime(loaded.imported, 1 / loaded.speed)
    return summary, list(map(Clip, loaded.takes, request.spans))


def _copy_keys(loaded: Loaded, settings: Settings) -> tuple[str, list[Clip]]:
    source, keys, targets = loaded.source, settings.keys, loaded.targets
    if source:
        # Clothes without keys would hide what moves under them.
        source = replace(source, parts=tuple(name for name in source.parts if key_names(scene_object(name))))
        keys = tuple(matching(keys, shared_key_names(source), f"'{source.name}' has no shape key"))
    retime(loaded.imported, 1 / loaded.speed)
    summary = _printed(copy_keys(KeysRequest(source, targets, keys or None, Clash(settings.clash), settings.tuning)))
    return summary, [Clip(take, take.times) for take in loaded.takes]


def _printed(steps: Steps[None]) -> str:
    """Print the progress, and return its last line."""
    text = ""
    for progress in steps:
        if progress.text != text:
            print(text := progress.text, flush=True)
    return text
