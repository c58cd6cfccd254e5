"""Check that Blender shows what a transfer meant, whatever kind of output was written."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...shared.errors import TransferError
from ..compat import mesh_positions
from ..objects import ancestors, any_object, evaluated, transformed
from ..playback import all_curves, animated_blocks, struct_path
from ..read.target import Part
from ..timeline import keeping_frame, set_frame
from .changes import assign

# Each check evaluates the whole scene. What overrides a result does so on nearly every frame.
CHECKED_FRAMES = 3
# A control rig has hundreds of drivers.
NAMED_CAUSES = 8
# As a share of a coordinate: what single precision loses in a chain of parents.
ROUNDING = 1e-5


@dataclass(frozen=True)
class Expectation:
    """Where each part's `points` (N, V, 3) are to be in the world on `frames` (N,), within the distance `tolerance`.

    A part without vertices has its pivot as its one point. A result that adds to what carries the target is checked
    as if that stood still, and has the names of the parts whose transform it `keyed`.
    """

    frames: list[float]
    points: dict[Part, np.ndarray]
    tolerance: float
    keyed: set[str] | None = None


@dataclass(frozen=True)
class BonePlaces:
    """Bones' `matrices` (N, K, 4, 4) on the checked frames. They place `points` (K, P, 3) within `tolerance`.

    All is in the armature's space, but for the points, which are in their bone's.
    """

    names: tuple[str, ...]
    points: np.ndarray
    matrices: np.ndarray
    tolerance: float


def verify(expectations: Sequence[Expectation], poses: Mapping[Any, Sequence[BonePlaces]]) -> None:
    """Raise an error that names the likely cause, unless Blender shows what is expected. All have the same frames.

    The user's layers on top of a result are held still meanwhile: animated scale and shape keys, and every modifier
    that is on, but for those of the armatures whose `poses` are expected.
    """
    frames = expectations[0].frames
    with keeping_frame() as scene, ExitStack() as undo:
        for part in (part for expected in expectations for part in expected.points):
            _hold_layers(any_object(part.name), part, poses, undo)
        for row, frame in enumerate(frames):
            if len(frames) > 1:  # A single pose holds on every frame.
                set_frame(scene, frame)
            for expected in expectations:
                for part, points in expected.points.items():
                    _compare(part, points[row], expected, frame)
            for rig, own in poses.items():
                for places in own:
                    _compare_bones(rig, places, row, frame)


def _hold_layers(obj: Any, part: Part, rigs: Collection[Any], undo: ExitStack) -> None:
    shown = [
        each for each in obj.modifiers if each.show_viewport and not (each.type == "ARMATURE" and each.object in rigs)
    ]
    hidden = {each.path_from_id("show_viewport"): False for each in shown if obj.type == "MESH"}
    for path, block in animated_blocks(obj).items():
        values = part.layers.get(path, {}) | ({} if path else hidden)
        for curve in all_curves(block) if values else ():
            if curve.data_path in values:
                assign(curve, "mute", True, undo)
        for data_path, value in values.items():
            owner = block.path_resolve(struct_path(data_path)) if "." in data_path else block
            assign(owner, data_path.rpartition(".")[2], value, undo)
        if values:
            undo.callback(block.update_tag)
            block.update_tag()


def _compare(part: Part, wanted: np.ndarray, expected: Expectation, frame: float) -> None:
    obj = any_object(part.name)
    if not (shown := evaluated(obj)).is_evaluated:
        return
    local = mesh_positions(shown.data) if obj.type == "MESH" else part.pivot[None]
    if len(local) == len(wanted):
        points = transformed(local, shown.matrix_world if expected.keyed is None else _uncarried(part, expected))
        miss = np.sqrt(np.square(points - wanted).sum(1).max(initial=0))
        if miss <= expected.tolerance + ROUNDING * np.abs(wanted).max(initial=0):
            return
    raise _not_shown(f"'{obj.name}'", obj, frame)


def _compare_bones(rig: Any, places: BonePlaces, row: int, frame: float) -> None:
    if (shown := evaluated(rig)).is_evaluated:
        misses = np.array([shown.pose.bones[name].matrix for name in places.names]) - places.matrices[row]
        gaps = np.linalg.norm(places.points @ misses[:, :3, :3].swapaxes(1, 2) + misses[:, None, :3, 3], axis=2).max(1)
        if gaps.max() > places.tolerance:
            raise _not_shown(
                f"The bone '{places.names[(gaps > places.tolerance).argmax()]}' of '{rig.name}'", rig, frame
            )


def _not_shown(what: str, obj: Any, frame: float) -> TransferError:
    return TransferError(f"{what} would not show the result on frame {frame:g}, so nothing was changed. {_causes(obj)}")


def _uncarried(part: Part, expected: Expectation) -> Matrix:
    """Return a part's world matrix as it would be if nothing but the result moved it."""
    basis = evaluated(any_object(part.name)).matrix_basis if part.name in (expected.keyed or ()) else part.basis
    leader = next((each for each in expected.points if each.name == part.leader), None)
    above = _uncarried(leader, expected) @ leader.world.inverted() if leader else Matrix()
    return above @ part.space @ basis


def _causes(obj: Any) -> str:
    """Return a sentence that lists what can still move an object."""
    found = [f"the modifier '{each.name}'" for each in obj.modifiers if each.show_viewport]
    for each in (obj, *ancestors(obj)):
        found += [f"the constraint '{own.name}' of '{each.name}'" for own in each.constraints if not own.mute]
        for block in animated_blocks(each).values():
            drivers = block.animation_data.drivers if block.animation_data else ()
            found += [f"the driver on {own.data_path} of '{each.name}'" for own in drivers if not own.mute]
        found += [f"the rigid body of '{each.name}'"] * bool(each.rigid_body and not each.rigid_body.kinematic)
    handlers = [*bpy.app.handlers.frame_change_pre, *bpy.app.handlers.frame_change_post]
    found += [f"the script '{getattr(each, '__name__', each)}' that runs on each frame" for each in handlers]
    if not found:
        return "Check its NLA tracks and the animation of its parents"
    return f"It may be moved by {' or '.join(list(dict.fromkeys(found))[:NAMED_CAUSES])}; switch that off"
