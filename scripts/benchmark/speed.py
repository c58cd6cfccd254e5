"""Seconds for a transfer through each interface: python -m scripts.benchmark.speed"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np

import blender_addon
from blender_addon.scene.objects import current_scene
from dilo_backend.data.files import read_clip
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.data.npz import write_npz
from dilo_backend.transfer.pipeline import Options, transfer
from scripts.benchmark.heads import person
from scripts.demo.objects import add_clip, add_mesh
from scripts.demo.puppet import puppet
from scripts.demo.walk import CLIP

# Repeats of the bundled walk, and subdivisions of the puppet.
SIZES = ((1, 3), (18, 3), (1, 6))
BATCH = Path(__file__).parents[1] / "batch.py"


def seconds(job: Callable[..., object], *arguments: object) -> str:
    began = time.perf_counter()
    job(*arguments)
    return f"{time.perf_counter() - began:.1f}"


def python(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def timings(clip: Clip, mesh: Mesh, folder: Path) -> dict[str, str]:
    """Named frames go as shape keys."""
    keys = bool(clip.names)
    source, target, scene = folder / "source.npz", folder / "target.npz", folder / "scene.blend"
    write_npz(source, vertices=clip.vertices, faces=clip.faces, rest=clip.rest, names=clip.names)
    write_npz(target, vertices=mesh.vertices, faces=mesh.faces)
    bpy.ops.wm.read_homefile(use_empty=True)
    objects = add_clip("S", clip), add_mesh("T", mesh.vertices, mesh.faces)
    bpy.ops.wm.save_as_mainfile(filepath=str(scene))
    blender_addon.register()
    settings = current_scene().dilo
    operators: Any = bpy.ops
    settings.source, settings.target = objects
    settings.clash = "replace"
    press = operators.dilo.copy_keys if keys else operators.dilo.transfer
    command, mode = ("keys", ["--keys"]) if keys else ("transfer", [])
    try:
        return {
            "Python": seconds(transfer, clip, mesh, "auto", Options(keys)),
            "CLI": seconds(python, "-m", "dilo_backend", command, source, target, "-o", folder / "out.npz"),
            "batch": seconds(
                python, BATCH, scene, "--source", "S", "--target", "T", *mode, "--output", folder / "out.blend"
            ),
            "panel": seconds(press),
            "panel again": seconds(press),
        }
    finally:
        blender_addon.unregister()


def cases() -> Iterator[tuple[Clip, Mesh]]:
    walk, actor, head = read_clip(CLIP), person(0), person(1)
    for repeats, subdivisions in SIZES:
        figure = puppet(subdivisions)
        yield replace(walk, vertices=np.tile(walk.vertices, (repeats, 1, 1))), Mesh(figure.vertices, figure.faces)
    for each in (head.subdivided(), head.subdivided().subdivided().subdivided()):
        yield actor.clip(list(actor.actions)), each.mesh


def main() -> None:
    os.environ["DILO_ADDRESS"] = ""  # Starting the backend is part of what is timed.
    for clip, mesh in cases():
        with TemporaryDirectory() as folder:
            row = timings(clip, mesh, Path(folder))
        print(
            f"{len(clip.vertices)} {'keys' if clip.names else 'frames'} onto {len(mesh.vertices)} vertices: {row}",
            flush=True,
        )


if __name__ == "__main__":
    main()
