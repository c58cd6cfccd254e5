"""The methods that run in Blender. Opening the scene is not timed, and starting the backend is."""

import os
import re
import time
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import bpy
import numpy as np

import blender_addon
from blender_addon.client.backend import connector
from blender_addon.scene.characters import alone
from blender_addon.scene.compat import curves_of, key_points, mesh_positions
from blender_addon.scene.objects import any_object, current_scene, evaluated, mesh_object, shape_keys
from blender_addon.scene.request import Keying, Request, Take
from blender_addon.setup.operators import start_early
from blender_addon.setup.task import task
from blender_addon.tasks.bake import bake
from scripts.benchmark.speed.subject import FIRST, SOURCE, TARGET, Readings, Subject, frames_of, seconds

# Small meshes are bound several times, and play more frames to show what the modifier adds to each.
TIMED_VERTICES, MAX_BINDS = 200_000, 7
PROBED_VERTICES, MAX_PROBED = 4_000_000, 100


def compact(subject: Subject) -> Readings:
    """Also the `memory` of Blender and the backend at its peak, and how much of that is the `result`'s shape keys."""
    blender_addon.register()
    for run in subject.runs:
        before = _memory(os.getpid())[0]
        yield "compact", run, _pressed(subject, run)
        assert connector.own
        (_, own_peak), (backend, backend_peak) = map(_memory, (os.getpid(), connector.own.process.pid))
        # The backend has its peak while it fits, and Blender while it writes.
        yield "memory", run, max(before + backend_peak, own_peak + backend)
        yield "result", run, 12 * subject.case.vertices * len(shape_keys(mesh_object(TARGET)))
    blender_addon.unregister()


def per_frame(subject: Subject) -> Readings:
    blender_addon.register()
    yield from (("per_frame", run, _pressed(subject, run, "PER_FRAME")) for run in subject.runs)
    blender_addon.unregister()


def started(subject: Subject) -> Readings:
    """The first press, once the panel has been shown for long enough to start the backend."""
    blender_addon.register()
    start_early()
    while task.advance():
        pass
    yield "started", FIRST, _pressed(subject, FIRST)
    blender_addon.unregister()


def _pressed(subject: Subject, run: int, keying: str = "COMPACT") -> float:
    operators: Any = bpy.ops
    bpy.ops.wm.open_mainfile(filepath=str(subject.scene))
    settings, frames = current_scene().dilo, frames_of(run)
    settings.source, settings.target, settings.keying = any_object(SOURCE), mesh_object(TARGET), keying
    settings.frames, settings.contacts = "RANGE" if len(frames) > 1 else "POSE", subject.case.contacts
    settings.output = "NEW_ARMATURE" if subject.case.armature else "SHAPE_KEYS"
    settings.frame_start, settings.frame_end = frames[0], frames[-1]
    current_scene().frame_set(frames[0])
    return seconds(operators.dilo.transfer)


def _memory(process: int) -> tuple[int, int]:
    """Return the bytes that a process holds now, and the most that it has held."""
    status = Path(f"/proc/{process}/status").read_text()
    now, peak = (1024 * int(re.findall(rf"{name}:\s*(\d+)", status)[0]) for name in ("VmRSS", "VmHWM"))
    return now, peak


def stalls(subject: Subject) -> Readings:
    """Blender's interface gets a turn between any two of a bake's steps."""
    for count, (name, is_compact) in product(subject.counts, (("compact_stall", True), ("per_frame_stall", False))):
        bpy.ops.wm.open_mainfile(filepath=str(subject.scene))
        source, target = (alone(mesh_object(each)) for each in (SOURCE, TARGET))
        request = Request(source, (target,), (Take(frames_of(count)),), keying=Keying(is_compact))
        turns = [time.perf_counter(), *(time.perf_counter() for _ in bake(request))]
        evaluated(mesh_object(TARGET))  # Blender takes the new keys in before it redraws.
        turns[-1] = time.perf_counter()
        yield name, count, max(later - earlier for earlier, later in pairwise(turns))
    connector.stop()


def surface_deform(subject: Subject) -> Readings:
    bpy.ops.wm.open_mainfile(filepath=str(subject.scene))
    target, rig = mesh_object(TARGET), mesh_object(SOURCE).find_armature().data
    plain, modifier = target.data.copy(), target.modifiers.new("Follow", "SURFACE_DEFORM")
    modifier.target, rig.pose_position = mesh_object(SOURCE), "REST"
    current_scene().view_layers[0].objects.active = target

    def toggle() -> None:
        bpy.ops.object.surfacedeform_bind(modifier=modifier.name)
        evaluated(target)

    evaluated(target)
    binds = min(TIMED_VERTICES // subject.case.vertices + 1, MAX_BINDS)
    # Every second call unbinds.
    bind = float(np.median([seconds(toggle) for _ in range(2 * binds - 1)][::2]))
    if not modifier.is_bound:
        raise RuntimeError("Surface Deform did not bind")
    yield "bind", FIRST, bind
    rig.pose_position, probed = "POSE", frames_of(min(PROBED_VERTICES // subject.case.vertices + 1, MAX_PROBED))

    def play() -> None:
        for frame in probed:
            current_scene().frame_set(frame)
            mesh_positions(evaluated(target).data)

    costs = []
    for modifier.show_viewport in (False, True):
        costs.append(min(seconds(play) for _ in range(2)) / len(probed))
    yield "modifier", FIRST, costs[1] - costs[0]
    for run in subject.runs:
        baked: Any = bpy.data.objects.new("Baked", plain.copy())
        yield "surface_deform", run, seconds(_to_keys, target, baked, frames_of(run)) + bind * (run == FIRST)
        bpy.data.meshes.remove(baked.data)


def _to_keys(target: Any, baked: Any, frames: range) -> None:
    """A key for each frame, by Blender's bulk calls, on an object that is not in the scene and so is not evaluated."""
    baked.shape_key_add(name="Basis")
    keys = baked.data.shape_keys
    keys.animation_data_create().action = bpy.data.actions.new("Baked")
    curves = curves_of(keys)
    for frame in frames:
        current_scene().frame_set(frame)
        key = baked.shape_key_add(name=f"Frame {frame}", from_mix=False)
        key_points(key).foreach_set("co", mesh_positions(evaluated(target).data).ravel())
        points = curves.new(key.path_from_id("value")).keyframe_points
        points.add(3)
        points.foreach_set("co", (frame - 1, 0, frame, 1, frame + 1, 0))
