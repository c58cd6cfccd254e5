"""Write baked animations as shape keys and root motion on the objects: all of it, or nothing."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from mathutils import Matrix, Quaternion

from ...motion.compact import Blend
from ...tasks.request import Request
from ..compat import slot_name
from ..objects import scene_object
from ..read.key_source import key_names
from ..read.placement import Placer, riding, scaling
from ..read.shape import POSING, mirrors
from ..read.target import Part, Target
from .changes import assign, changing, key_basis, reparent, set_key, set_transform, switch_off, transform_of
from .own_mesh import apply_mirrors, unshare
from .poses import Path
from .record import TRANSFORM_PATHS, Record, numbers_of, read_record, write_record
from .remove import take_back
from .tracks import Channels, Tracks

# These react to a pose, and so stay on.
REACTING = {"CLOTH", "SOFT_BODY", "CORRECTIVE_SMOOTH"}
KEY_NAME = "DiLO_{:04}"


@dataclass(frozen=True)
class Baked:
    """A target's motion. The `deformed` parts get shape keys, whose offsets are in each object's own space.

    `whole` poses take the place of the target's rig. Others, such as a face's, leave it working.
    """

    target: Target
    paths: dict[Part, Path]
    blend: Blend
    deformed: list[Part]
    whole: bool

    @cached_property
    def weight_limits(self) -> tuple[float, float]:
        return np.floor(self.blend.weights.min(initial=0)), np.ceil(self.blend.weights.max(initial=1))


def write_animation(request: Request, results: Sequence[Baked]) -> None:
    objects = {part: part.found_again() for baked in results for part in baked.paths}
    links = {part: link for baked in results for part, link in _links(baked, objects).items()}
    with changing() as (undo, removals):
        tracks = Tracks(request, undo)
        earlier = {part: take_back(obj, undo, removals) for part, obj in objects.items()}
        records = {part: Record(mesh=each.mesh, mirrors=each.mirrors) for part, each in earlier.items()}
        _give_own_meshes({objects[part]: records[part] for baked in results for part in baked.deformed}, undo)
        for part, link in links.items():
            records[part].parenting = _dismount(objects[part], *link, undo)
        for baked in results:
            _write(baked, records, tracks, undo)
        for part, record in records.items():
            removals.callback(write_record, objects[part], record)


def _give_own_meshes(records: dict[Any, Record], undo: ExitStack) -> None:
    originals = {obj: obj.data for obj in records}
    unshare([obj for obj in records if not mirrors(obj)], undo)
    for obj, record in records.items():
        record.mirrors = [*record.mirrors, *apply_mirrors(obj, undo)]
        record.mesh = record.mesh or (originals[obj] if originals[obj] != obj.data else None)


def _write(baked: Baked, records: dict[Part, Record], tracks: Tracks, undo: ExitStack) -> None:
    objects = {part: scene_object(part.name) for part in baked.paths}
    names = _free_names(len(baked.blend.shapes), [objects[part] for part in baked.deformed])
    for part, obj in objects.items():
        record = records[part]
        if baked.whole:
            posing = [each for each in obj.modifiers if each.type in POSING - REACTING]
            record.modifiers = [switch_off(modifier, undo) for modifier in posing]
        if part in baked.deformed:
            _add_keys(obj, part, baked, names, undo)
            record.keys = names
        if baked.whole or baked.paths[part].travels:
            _key_root(obj, part, baked.paths[part], record, tracks, undo)

    def weights(rows: slice) -> Channels:
        return [(f'key_blocks["{name}"].value', 0, baked.blend.curve(key, rows)) for key, name in enumerate(names)]

    tracks.add([objects[part].data.shape_keys for part in baked.deformed], baked.target.name, "Shapes", weights)


def _free_names(count: int, objects: list[Any]) -> list[str]:
    """All parts call a key alike, so that they can share an action. An earlier transfer's keys are used again."""
    taken = {name for obj in objects for name in set(key_names(obj)) - set(read_record(obj).keys)}
    return [name for number in range(count + len(taken)) if (name := KEY_NAME.format(number + 1)) not in taken][:count]


def _add_keys(obj: Any, part: Part, baked: Baked, names: list[str], undo: ExitStack) -> None:
    basis = key_basis(obj, undo)
    for name, shape in zip(names, baked.blend.shapes, strict=True):
        key = set_key(obj, name, basis + shape[baked.target.columns[part]], undo)
        for limit, value in zip(("slider_min", "slider_max"), baked.weight_limits, strict=True):
            assign(key, limit, value, undo)


def _links(baked: Baked, objects: dict[Part, Any]) -> dict[Part, tuple[Any, Matrix]]:
    """What each part would be a plain child of, in place of a bone or of vertices, and its parent inverse."""
    placer, links = Placer(objects[part] for part in baked.paths), {}
    for part in baked.paths if baked.whole else ():
        rides = None if part.leader else riding(objects[part])
        if holder := rides[0] if rides else objects[part].parent:
            links[part] = holder, placer.link(objects[part], holder)
    return links


def _dismount(obj: Any, holder: Any, inverse: Matrix, undo: ExitStack) -> dict[str, Any] | None:
    """Take an object off the bone or the vertices that would move it too. Returns how it was parented."""
    if obj.parent == holder and obj.parent_type not in ("BONE", "VERTEX", "VERTEX_3"):
        return None
    before = {"parent": obj.parent, "type": obj.parent_type, "bone": obj.parent_bone}
    before |= {"inverse": numbers_of(obj.matrix_parent_inverse), "rides": (riding(obj) or (None, None))[1]}
    reparent(obj, holder, "OBJECT", "", inverse, undo)
    return before


def _key_root(obj: Any, part: Part, path: Path, record: Record, tracks: Tracks, undo: ExitStack) -> None:
    animation = obj.animation_data
    record.transform = transform_of(obj) | {
        "unscaled": numbers_of(part.basis @ scaling(obj).inverted_safe()),
        "action": animation and animation.action,
        "slot": slot_name(animation) or "",
    }
    # Euler angles would blend the long way round when a body rolls over.
    set_transform(obj, record.transform | {"rotation_mode": "QUATERNION"}, undo)
    undo_delta = np.array([obj.delta_rotation_quaternion.inverted() @ Quaternion(axis) for axis in np.eye(4).tolist()])
    values = {"location": path.locations - obj.delta_location, "rotation_quaternion": path.rotations @ undo_delta}

    def channels(rows: slice) -> Channels:
        return [(name, index, column) for name, each in values.items() for index, column in enumerate(each[rows].T)]

    tracks.add([obj], obj.name, "Root", channels, TRANSFORM_PATHS)
