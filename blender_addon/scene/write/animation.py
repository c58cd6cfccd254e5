"""Write baked animations into the scene: all of them, checked against what Blender then shows, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from mathutils import Matrix

from ...motion.compact import Blend
from ...shared.errors import TransferError
from ..ownership.record import Record, write_record
from ..ownership.remove import TakenBack, take_back
from ..ownership.rigs import RigRecord, has_result_rig
from ..playback import DELTA_PATHS, TRANSFORM_PATHS, animated_paths
from ..read.target import Part, Target
from ..request import Request
from ..rig.bone_keys import BoneKeys
from ..rig.new_rig import NewRig
from ..rig.own_rig import OwnRig, check_deforms
from .changes import Transaction
from .pose_keys import give_own_meshes, write_pose_keys
from .poses import Path, still_path
from .root_motion import key_root, release, switch_paths
from .tracks import Tracks
from .verify import BonePlaces, Expectation, verify


@dataclass(frozen=True)
class Bones:
    """An armature, its keyframes, and the `places` that its bones are then to have."""

    rig: NewRig | OwnRig
    keys: BoneKeys
    places: list[BonePlaces]


@dataclass(frozen=True, eq=False)
class Baked:
    """A target's result: `bones` or each part's root motion, and shape keys with local offsets for `deformed` parts.

    A `whole` pose takes the place of all that moved the target. Another, such as a face's, adds to that.
    """

    target: Target
    paths: dict[Part, Path]
    blend: Blend
    deformed: list[Part]
    whole: bool
    expected: Expectation
    bones: Bones | None = None


def write_animation(request: Request, results: Sequence[Baked]) -> TakenBack:
    """Replace the targets' earlier results, and return what became of those."""
    objects = {part: part.found_again() for baked in results for part in baked.target.columns}
    rigs = {baked: rig for baked in results if baked.bones and (rig := baked.bones.rig.in_scene())}
    _check_distinct(list(rigs.values()))
    unrigged = [objects[part] for baked in results if baked not in rigs for part in baked.target.columns]
    with Transaction() as undo:
        changed = [*objects.values(), *rigs.values()]
        earlier = take_back(changed, list(filter(has_result_rig, unrigged)), undo, keep_takes=True)
        records = {}
        for baked in results:
            result = uuid4().hex
            for obj in (objects[part] for part in baked.target.columns):
                records[obj] = Record(result, mesh=earlier.records[obj].mesh, mirrors=earlier.records[obj].mirrors)
        reshaped = [part for baked in results for part in baked.deformed]
        reshaped += [part for baked in results if baked.bones and baked not in rigs for part in baked.target.body]
        give_own_meshes({objects[part]: records[objects[part]] for part in reshaped}, undo)
        tracks, expectations, poses = Tracks(request, records, earlier, undo), [], {}
        for baked in results:
            own = {part: objects[part] for part in baked.target.columns}
            write_pose_keys({part: own[part] for part in baked.deformed}, baked.target, baked.blend, tracks)
            baked.blend.drop_shapes()  # Blender is about to copy the keys once more, to evaluate them.
            _write_root_motion(baked, own, tracks)
            if baked.bones:
                poses[_write_bones(baked.target, baked.bones, rigs.get(baked), own, tracks)] = baked.bones.places
            # An armature that was there before may have been moved, and its weights painted.
            expectations.append(replace(baked.expected, points={}) if baked in rigs else baked.expected)
        verify(expectations, poses)
        for obj, record in records.items():
            if record != Record(record.result):
                undo.on_commit(write_record, obj, record)
    return earlier


def _check_distinct(rigs: list[Any]) -> None:
    for rig in (each for each in rigs if rigs.count(each) > 1):
        raise TransferError(f"'{rig.name}' is the armature of two of the targets")


def _write_root_motion(baked: Baked, objects: dict[Part, Any], tracks: Tracks) -> None:
    for part, path in baked.paths.items():
        obj = objects[part]
        if baked.whole:
            release(obj, part, tracks.records[obj], tracks.undo)
        if baked.whole or path.travels:
            key_root(obj, part, path, switch_paths(obj) if baked.whole else set(), tracks)


def _write_bones(target: Target, bones: Bones, rig: Any, objects: dict[Part, Any], tracks: Tracks) -> Any:
    """Key the bones of `rig`, or of a new armature if there is none, and return that."""
    if is_new := rig is None:
        assert isinstance(bones.rig, NewRig)
        rig = bones.rig.add(objects, {obj: RigRecord(is_result=True) for obj in objects.values()}, tracks.undo)
    check_deforms(rig, list(objects.values()))
    for part, obj in objects.items():
        tracks.records[obj].rig = rig
        # The armature has taken the place of the object's own motion. Its parent inverse holds what constraints did.
        if (is_new or has_result_rig(obj)) and animated_paths(obj) & (
            TRANSFORM_PATHS | DELTA_PATHS | switch_paths(obj)
        ):
            path = still_path(part, len(tracks.request.frames))
            key_root(obj, replace(part, offset=Matrix()), path, switch_paths(obj), tracks)
    tracks.records[rig] = Record(tracks.records[objects[target.main]].result)
    bones.keys.write(rig, target.name, tracks)
    return rig
