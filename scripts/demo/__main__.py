from pathlib import Path

import bpy

from blender_addon.client.backend import connector
from blender_addon.scene.characters import alone
from blender_addon.scene.objects import current_scene
from blender_addon.scene.read.takes import take_of
from blender_addon.scene.request import Request
from blender_addon.tasks.bake import bake
from dilo_backend.data.files import read_clip
from scripts.demo.objects import add_clip, add_mesh
from scripts.demo.puppet import puppet
from scripts.demo.stage import add_set, film
from scripts.demo.walk import CLIP


def main(folder: Path) -> None:
    bpy.ops.wm.read_homefile(use_empty=True)
    clip, figure = read_clip(CLIP), puppet()
    source = add_clip("Walker", clip, (0.25, 0.42, 0.7))
    target = add_mesh("Puppet", figure.vertices, figure.faces, (0.8, 0.45, 0.18))
    source.location.x, target.location.x = -0.6, 0.6
    scene = current_scene()
    scene.frame_start, scene.frame_end = 1, len(clip.vertices)
    add_set(look_at=(0, -0.6, 0.88), view=(2.0, -4.3, 0.7))

    print("Transferring the walk onto the puppet ...", flush=True)
    try:
        *_, summary = bake(Request(alone(source), (alone(target),), (take_of(alone(source)),)))
    finally:
        connector.stop()
    folder.mkdir(exist_ok=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "demo.blend"), compress=True)
    film(folder / "demo.gif")
    print(f"Transferred {summary.text}\nOpen {folder / 'demo.blend'} or {folder / 'demo.gif'}")


main(Path("out").resolve())
