"""Open a job's scene, and find or import its characters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import bpy

from ..scene.characters import alone, character_from, character_of, meshes_of
from ..scene.files import (
    active_view,
    frame_rate,
    hide,
    import_with_timing,
    keeping_timing,
    open_scene,
    set_frame_rate,
)
from ..scene.objects import current_scene
from ..scene.read.takes import actions_for, take_between, take_of
from ..scene.request import SOURCE_SUFFIX, Character, Take
from ..shared.errors import TransferError
from .jobs import Input, Job, Settings
from .timing import animated_blocks, retime


@dataclass(frozen=True)
class Loaded:
    """A job's characters, and its takes in the scene's frames.

    `imported` are the data-blocks of the source's file. They still count `speed` frames to one of the scene's.
    """

    source: Character | None
    takes: tuple[Take, ...]
    targets: tuple[Character, ...] = ()
    imported: set[Any] = field(default_factory=set)

    @property
    def speed(self) -> float:
        return self.takes[0].speed


def load(job: Job) -> Loaded:
    """The user's scene keeps its rate and range. An empty one takes those of the source's file."""
    views = {each.file: active_view(each.file) for each in (job.source, *job.targets) if each and each.file}
    open_scene(job.scene)
    with keeping_timing():
        loaded, source_rate = _load_source(job, views), frame_rate()
    if not job.scene:
        set_frame_rate(source_rate)
    targets = []
    for target in job.targets:
        before = animated_blocks()
        with keeping_timing():
            objects = import_with_timing(target.file, views[target.file]).objects if target.file else []
            target_rate = frame_rate()
        retime(animated_blocks() - before, frame_rate() / target_rate)
        targets.append(_parts(target, objects, _within_one_character(job)))
    takes = tuple(_rescaled(take, frame_rate() / source_rate, source_retimed=False) for take in loaded.takes)
    return replace(loaded, takes=takes, targets=tuple(map(_character, job.targets, targets)))


def with_rate(loaded: Loaded, rate: float) -> Loaded:
    """Change the scene's frame rate, so that all in it takes as many seconds as before."""
    factor = rate / frame_rate()
    if factor == 1:
        return loaded
    retime(animated_blocks() - loaded.imported, factor)
    set_frame_rate(rate)
    return replace(loaded, takes=tuple(_rescaled(take, factor, not loaded.imported) for take in loaded.takes))


def matching(patterns: Sequence[str], names: Sequence[str], refusal: str) -> list[str]:
    """Return the names that match, in the patterns' order. An importer may have put .001 after a name."""
    found: list[str] = []
    for pattern in patterns:
        wild = pattern.replace("[", "[[]")
        matches = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, wild)]
        matches = matches or [name for name in names if re.sub(r"\.\d{3}$", "", name) == pattern][:1]
        if not matches:
            raise TransferError(f"{refusal} '{pattern}'; there are: {', '.join(names) or 'none'}")
        found += matches
    return list(dict.fromkeys(found))


def _load_source(job: Job, views: dict[Path, tuple[str, str] | None]) -> Loaded:
    """Return the source, with takes in its own frames. The scene is left with the timing of its file."""
    settings = job.settings
    if not job.source:
        return Loaded(None, (_take(None, None, settings, None),))
    file, before = job.source.file, animated_blocks()
    objects, limits = import_with_timing(file, views[file]) if file else ([], None)
    imported, parts = (
        animated_blocks() - before,
        _parts(job.source, objects, _within_one_character(job), may_be_bare=job.wants_clips),
    )
    for obj in objects:
        obj.name += SOURCE_SUFFIX
    source = _character(job.source, parts)
    actions: list[str | None] = [None]
    if settings.actions:
        own = [name for name in actions_for(source) if not file or bpy.data.actions[name] in imported]
        chosen = matching(settings.actions, own, f"'{source.name}' has no action")
        actions = actions if job.wants_keys else [*chosen]
    return Loaded(source, tuple(_take(source, action, settings, limits) for action in actions), imported=imported)


def _take(source: Character | None, action: str | None, settings: Settings, limits: tuple[float, float] | None) -> Take:
    if source and not (settings.frames or limits):
        return take_of(source, action, settings.step)
    first, last = settings.frames or limits or (current_scene().frame_start, current_scene().frame_end)
    return take_between(first, last, settings.step, action)


def _rescaled(take: Take, factor: float, source_retimed: bool) -> Take:
    """Return the same stretch of time at `factor` times the frame rate."""
    scaled = take_between(factor * take.times[0], factor * take.times[-1], take.frames.step, take.action)
    return replace(scaled, speed=take.speed if source_retimed else take.speed / factor)


def _within_one_character(job: Job) -> bool:
    """Return whether shape keys go between meshes of one character, such as from a head to its beard."""
    objects = current_scene().objects
    if not (job.wants_keys and job.source and not job.source.file and job.source.name in objects):
        return False
    own = character_of(objects[job.source.name]).parts
    return any(not target.file and target.name in own for target in job.targets)


def _parts(character: Input, imported: list[Any], is_alone: bool, may_be_bare: bool = False) -> list[Any]:
    """Return a character's meshes, or its bare skeleton. Those left out are hidden, as they would stay behind."""
    scene, name = current_scene(), character.name
    if character.file:
        found = character_from(str(character.file), imported)
    elif not (thing := scene.objects.get(name) or bpy.data.collections.get(name)):
        raise TransferError(f"'{name}' is neither an object or a collection in the scene, nor a file")
    elif is_alone and getattr(thing, "type", "") == "MESH":
        found = alone(thing)
    else:
        found = character_of(thing)
    if found.skeleton and may_be_bare:
        return [scene.objects[found.skeleton]]
    names = meshes_of(found)
    left_out = matching(character.without, names, f"'{name}' has no mesh to leave out named")
    hide(scene.objects[each] for each in left_out)
    kept = [each for each in names if each not in left_out]
    if not kept:
        raise TransferError(f"All meshes of '{name}' are left out")
    return [scene.objects[each] for each in kept]


def _character(character: Input, parts: list[Any]) -> Character:
    if parts[0].type != "MESH":
        return Character(character.name, (), parts[0].name)
    return Character(character.name, tuple(obj.name for obj in parts))
