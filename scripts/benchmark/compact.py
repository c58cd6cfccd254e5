"""How much smaller compact keys are than a key per frame, and how far off.

.venv-blender/bin/python -m scripts.benchmark.compact CLIPS TARGET ...

All are files that Blender imports, and the first has many actions.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from blender_addon.client.backend import connector
from blender_addon.client.client import finished
from blender_addon.scene.characters import character_from
from blender_addon.scene.files import import_objects, open_scene, save_blend
from blender_addon.scene.objects import current_scene, scene_object
from blender_addon.scene.read.key_source import key_names
from blender_addon.scene.read.source import read_vertices
from blender_addon.scene.read.takes import actions_for, take_of
from blender_addon.scene.read.target import read_target
from blender_addon.scene.request import Character, Keying, Request, Take
from blender_addon.scene.timeline import set_frame
from blender_addon.tasks.bake import bake

FRAMES = 1000


def joined_takes(source: Character) -> tuple[Take, ...]:
    takes: list[Take] = []
    for take in (take_of(source, action) for action in actions_for(source)):
        if left := FRAMES - sum(len(each.frames) for each in takes):
            takes.append(replace(take, frames=take.frames[:left]))
    return tuple(takes)


def file_size() -> int:
    with TemporaryDirectory() as folder:
        save_blend(path := Path(folder) / "scene.blend")
        return path.stat().st_size


def played(request: Request) -> np.ndarray:
    parts, frames = list(map(scene_object, request.targets[0].parts)), []
    for take, span in zip(request.takes, request.spans, strict=True):
        # Dozens of strips of a thousand curves each would take a second a frame.
        for keys in filter(None, (obj.data.shape_keys for obj in parts)):
            for track in keys.animation_data.nla_tracks:
                track.mute = track.name != take.action
        for frame in span:
            set_frame(current_scene(), frame)
            frames.append(np.concatenate(list(map(read_vertices, parts))))
    return np.stack(frames)


def row(clips: Path, path: Path) -> str:
    open_scene(None)
    source, target = (character_from(each.stem, import_objects(each)) for each in (clips, path))
    height, bare, results = read_target(target, None).height, file_size(), []
    for keying in (Keying(compact=False), Keying()):
        finished(bake(request := Request(source, (target,), joined_takes(source), keying=keying)))
        results.append(((file_size() - bare) / 1e6, played(request)))
    (large, exact), (small, near) = results
    misses = np.linalg.norm(near - exact, axis=2) / height
    keys = max(len(key_names(scene_object(name))) for name in target.parts)
    sizes = f"{large:.0f} MB | {small:.1f} MB, {keys} keys | {large / small:.1f}"
    return f"| {target.name} | {exact.shape[1]:,} | {sizes} | {misses.mean():.3%} | {misses.max():.3%} |"


def main(clips: Path, *targets: Path) -> None:
    try:
        rows = [row(clips, path) for path in targets]
    finally:
        connector.stop()
    print("| Target | Vertices | Key per frame | Compact | Times smaller | Mean miss | Worst miss |")
    print("|---" * 7 + "|", *rows, sep="\n", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
