"""Write baked animations into the scene: all of them, checked against what Blender then shows, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from ...motion.compact import Blend
from ..ownership.record import Record, write_record
from ..ownership.remove import TakenBack, take_back
from ..read.target import Part, Target
from ..request import Request
from .changes import Transaction
from .pose_keys import give_own_meshes, write_pose_keys
from .poses import Path
from .root_motion import key_root, release
from .tracks import Tracks
from .verify import Expectation, verify


@dataclass(frozen=True)
class Baked:
    """A target's result: each part's root motion, and shape keys with local offsets for the `deformed` parts.

    A `whole` pose takes the place of all that moved the target. Another, such as a face's, adds to that.
    """

    target: Target
    paths: dict[Part, Path]
    blend: Blend
    deformed: list[Part]
    whole: bool
    expected: Expectation


def write_animation(request: Request, results: Sequence[Baked]) -> TakenBack:
    """Replace the targets' earlier results, and return what became of those."""
    objects = {part: part.found_again() for baked in results for part in baked.paths}
    with Transaction() as undo:
        earlier = take_back(objects.values(), undo, keep_takes=True)
        records = {}
        for baked in results:
            result = uuid4().hex
            for obj in (objects[part] for part in baked.paths):
                records[obj] = Record(result, mesh=earlier.records[obj].mesh, mirrors=earlier.records[obj].mirrors)
        give_own_meshes({objects[part]: records[objects[part]] for baked in results for part in baked.deformed}, undo)
        tracks = Tracks(request, records, earlier, undo)
        for baked in results:
            write_pose_keys({part: objects[part] for part in baked.deformed}, baked.target, baked.blend, tracks)
            _write_root_motion(baked, objects, tracks)
        verify([baked.expected for baked in results])
        for obj, record in records.items():
            if record != Record(record.result):
                undo.on_commit(write_record, obj, record)
    return earlier


def _write_root_motion(baked: Baked, objects: dict[Part, Any], tracks: Tracks) -> None:
    for part, path in baked.paths.items():
        obj = objects[part]
        switches = release(obj, part, tracks.records[obj], tracks.undo) if baked.whole else set()
        if baked.whole or path.travels:
            key_root(obj, part, path, switches, tracks)
