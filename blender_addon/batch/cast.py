"""Open a job's scene, and find or import its characters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import bpy

from ..scene.characters import character_from, character_of
from ..scene.files import hide, import_objects, keeping_timing, open_scene
from ..scene.objects import current_scene
from ..scene.read.takes import actions_for
from ..shared.errors import TransferError
from ..tasks.request import Character
from .jobs import Job, Role


@dataclass(frozen=True)
class Cast:
    """`actions` are the chosen ones, by their names in the scene. `visitors` are the objects of the source's file."""

    source: Character | None
    actions: list[str]
    targets: tuple[Character, ...]
    visitors: list[Any]


def assemble(job: Job) -> Cast:
    open_scene(job.scene)
    source, actions, visitors = None, [], []
    if job.source:
        known = set(bpy.data.actions.keys()) if job.source.file else set()
        visitors = import_objects(job.source.file) if job.source.file else []
        parts = _parts(job.source, visitors, job.wants_keys)
        for obj in visitors:  # Leaves the targets their own names.
            obj.name += " (source)"
        source = _character(job.source, parts)
        own = [name for name in actions_for(source) if name not in known] if job.settings.actions else []
        actions = chosen(job.settings.actions, own, f"'{source.name}' has no action")
    targets = []
    for role in job.targets:
        with keeping_timing():
            targets.append(_parts(role, import_objects(role.file) if role.file else [], job.wants_keys))
    return Cast(source, actions, tuple(map(_character, job.targets, targets)), visitors)


def chosen(patterns: Sequence[str], names: Sequence[str], refusal: str) -> list[str]:
    """The names that match, in the patterns' order. A name that was taken has got a number when it was imported."""
    found: list[str] = []
    for pattern in patterns:
        wild = pattern.replace("[", "[[]")
        matches = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, wild)]
        matches = matches or [name for name in names if re.sub(r"\.\d{3}$", "", name) == pattern][:1]
        if not matches:
            raise TransferError(f"{refusal} '{pattern}'; there are: {', '.join(names) or 'none'}")
        found += matches
    return list(dict.fromkeys(found))


def _parts(role: Role, imported: list[Any], for_keys: bool) -> list[Any]:
    """What is left out is hidden, as it would stay behind when the others move."""
    scene = current_scene()
    if role.file:
        names = character_from(str(role.file), imported).parts
    elif not (thing := scene.objects.get(role.name) or bpy.data.collections.get(role.name)):
        raise TransferError(f"'{role.name}' is neither an object or a collection in the scene, nor a file")
    elif for_keys and getattr(thing, "type", "") == "MESH":
        names = (thing.name,)
    else:
        names = character_of(thing).parts
    left_out = chosen(role.without, names, f"'{role.name}' has no mesh to leave out named")
    hide(scene.objects[name] for name in left_out)
    kept = [name for name in names if name not in left_out]
    if not kept:
        raise TransferError(f"All meshes of '{role.name}' are left out")
    if for_keys and len(kept) > 1:
        raise TransferError(f"Shape keys take one mesh, but '{role.name}' has {', '.join(kept)}; leave the others out")
    return [scene.objects[name] for name in kept]


def _character(role: Role, parts: list[Any]) -> Character:
    return Character(role.name, tuple(obj.name for obj in parts))
