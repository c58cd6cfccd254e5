"""Render docs/images/results.png: .venv-blender/bin/python -m scripts.benchmark.picture"""

from pathlib import Path

import bpy
import numpy as np

from blender_addon.scene.objects import current_scene
from dilo_backend.data.files import read_clip
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.bodies.poses import angles_to_rotations, random_angles
from scripts.benchmark.creatures import beast, trot
from scripts.benchmark.in_backend import random_body, transferred
from scripts.demo.objects import add_mesh
from scripts.demo.stage import add_set
from scripts.demo.walk import CLIP

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "results.png"
# Generated bodies of contrasting builds, from another seed than the shipped model's training set.
SEED, BODIES = 2, (1, 4, 6, 9)
SOURCE, BEFORE, AFTER = (0.25, 0.42, 0.7), (0.5, 0.5, 0.5), (0.8, 0.45, 0.18)
WALK_FRAME, TROT_FRAME = 7, 3


def show(vertices: np.ndarray, faces: np.ndarray, x: float, z: float, colour: tuple[float, ...], turn: float) -> None:
    low, high = vertices.min(0), vertices.max(0)
    obj = add_mesh("Figure", (vertices - (*(low + high)[:2] / 2, low[2])) * 1.7 / (high - low).max(), faces, colour)
    obj.location, obj.rotation_euler.z = (x, 0, z), turn


def main() -> None:
    bpy.ops.wm.read_homefile(use_empty=True)
    walk = read_clip(CLIP)
    show(walk.vertices[WALK_FRAME], walk.faces, 0, 0, SOURCE, -0.6)
    for column, index in enumerate(BODIES, 1):
        figure, rng = random_body(np.random.default_rng([SEED, index]))
        still = figure.posed(angles_to_rotations(figure.bones, random_angles(figure.bones, 1, rng)))[0]
        # Faces in another order hide from the transfer that these have the model's own topology.
        result = transferred(walk, Mesh(still, figure.faces[::-1]))
        show(still, figure.faces, 1.5 * column, 2, BEFORE, -0.6)
        show(result.vertices[WALK_FRAME], figure.faces, 1.5 * column, 0, AFTER, -0.6)
    dog, horse = beast(0.4, 0.9, 0.15), beast(0.75, 1.0, 0.4)
    result = transferred(Clip(trot(dog), dog.faces, dog.vertices), Mesh(horse.vertices, horse.faces))
    show(trot(dog)[TROT_FRAME], dog.faces, 8, 0, SOURCE, -1.1)
    show(horse.vertices, horse.faces, 10, 2, BEFORE, -1.1)
    show(result.vertices[TROT_FRAME], horse.faces, 10, 0, AFTER, -1.1)

    add_set(look_at=(5.1, 0, 1.85), view=(0, -30, 0))
    scene = current_scene()
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 12
    scene.render.resolution_x, scene.render.resolution_y, scene.render.filepath = 1400, 470, str(PICTURE)
    bpy.ops.render.render(write_still=True)


if __name__ == "__main__":
    main()
