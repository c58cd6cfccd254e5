"""Rig a character, animate it, and film it beside its source. Without files, the bundled walk and the puppet."""

import argparse
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from blender_addon.batch.jobs import Input, Job, Settings
from blender_addon.batch.loading import load
from blender_addon.client.backend import connector
from blender_addon.client.client import finished
from blender_addon.motion.travel import travel
from blender_addon.scene.characters import PROP, alone, props_among
from blender_addon.scene.files import frame_rate, hide
from blender_addon.scene.objects import any_object, current_scene, scene_object
from blender_addon.scene.read.skeleton_source import source_of
from blender_addon.scene.read.takes import take_of
from blender_addon.scene.read.target import read_target
from blender_addon.scene.request import Character, Keying, Output, Request, Take
from blender_addon.tasks.bake import bake
from dilo_backend.data.files import read_clip
from dilo_backend.data.mesh import Clip
from scripts.demo.objects import add_clip, add_mesh
from scripts.demo.puppet import puppet
from scripts.demo.stage import add_set, film
from scripts.demo.walk import CLIP

RATE = 24
# In the target's heights: how far each of the two stands from the middle, and where the camera is.
APART, VIEW = 0.42, (1.1, -2.5, 0.4)


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.demo", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="SOURCE TARGET", help="such as walk.bvh toon.glb")
    parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="meshes of the target to leave out")
    parser.add_argument("--frames", nargs=2, type=int, default=[], metavar=("FIRST", "LAST"), help="of the source")
    parser.add_argument("--folder", type=Path, default=Path("out"))
    options = parser.parse_args()
    if len(options.files) not in (0, 2):
        parser.error("give a source and a target, or neither")
    source, target, take = _from_files(options) if options.files else _bundled()
    height = float(np.ptp(np.concatenate([part.standing for part in read_target(target, None).columns])[:, 2]))

    print(f"Transferring '{source.name}' onto '{target.name}' ...", flush=True)
    try:
        *_, summary = bake(
            Request(source, (target,), (take,), keying=Keying(in_place=True, output=Output.NEW_ARMATURE))
        )
    finally:
        connector.stop()
    rig, scene = scene_object(target.parts[0]).parent, current_scene()
    rig.location.x += APART * height
    _add_double(source, take, height).location.x = -APART * height
    scene.frame_start, scene.frame_end, scene.frame_step = take.frames[0], take.frames[-1], take.frames.step
    add_set(look_at=(0, 0, 0.5 * height), view=(height * VIEW[0], height * VIEW[1], height * VIEW[2]))
    (folder := options.folder.resolve()).mkdir(exist_ok=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "demo.blend"), compress=True)
    film(folder / "demo.gif", rig)
    print(f"Transferred {summary.text}\nOpen {folder / 'demo.blend'} or {folder / 'demo.gif'}")


def _bundled() -> tuple[Character, Character, Take]:
    bpy.ops.wm.read_homefile(use_empty=True)
    figure, source = puppet(), alone(add_clip("Walker", read_clip(CLIP)))
    return source, alone(add_mesh("Puppet", figure.vertices, figure.faces, (0.8, 0.45, 0.18))), take_of(source)


def _from_files(options: argparse.Namespace) -> tuple[Character, Character, Take]:
    """The target loses any rig that it has."""
    source, target = (Input(path.stem, path.resolve()) for path in options.files)
    targets = (replace(target, without=tuple(options.without)),)
    loaded = load(Job(None, source, targets, (), Settings(frames=tuple(options.frames))))
    parts = list(map(scene_object, loaded.targets[0].parts))
    props, standing = props_among(parts), read_target(loaded.targets[0], None).columns
    rigs = set(filter(None, (obj.find_armature() for obj in parts)))
    for part in standing:
        obj = scene_object(part.name)
        obj[PROP], obj.parent, obj.matrix_world = obj.name in props, None, part.world
        obj.modifiers.clear()
        obj.vertex_groups.clear()
    bpy.data.batch_remove(rigs)
    assert loaded.source
    take, step = loaded.takes[0], max(round(frame_rate() / RATE), 1)
    return loaded.source, loaded.targets[0], replace(take, frames=take.frames[::step])


def _add_double(source: Character, take: Take, height: float) -> Any:
    """Hide the source, and return a mesh that plays it on the spot, at the target's height."""
    with closing(source_of(source, [take])) as reader:
        faces, frames = finished(reader.survey(None)).shape.faces, finished(reader.read(slice(None)))
    hide(map(any_object, source.parts or [str(source.skeleton)]))
    frames = (frames - (0, 0, frames[..., 2].min())) * height / np.ptp(frames[..., 2])
    frames -= travel(frames.mean(1), np.zeros(3), height)[:, None]
    return add_clip("Source", Clip(frames.astype(np.float32), faces), (0.25, 0.42, 0.7), take.frames)


main()
