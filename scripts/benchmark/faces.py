"""Score 52 expressions beside Surface Deform, and render docs/images/faces.png.

.venv-blender/bin/python -m scripts.benchmark.faces
"""

from pathlib import Path

import bpy
import numpy as np
from PIL import Image

from blender_addon.scene.compat import key_points
from blender_addon.scene.objects import current_scene
from blender_addon.scene.read.source import read_vertices
from dilo_backend.data.keys import KeySet
from scripts.benchmark.heads import Person, person
from scripts.benchmark.in_backend import keyed
from scripts.benchmark.picture import AFTER, SOURCE
from scripts.demo.objects import add_mesh
from scripts.demo.stage import add_set

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "faces.png"
PAIRS, PICTURED = 6, 3
SHOWN: tuple[list[str], ...] = (
    [],
    ["eyeBlinkLeft", "eyeBlinkRight"],
    ["jawOpen"],
    ["mouthSmileLeft", "mouthSmileRight"],
    ["mouthPucker"],
)
# Each close-up is this many metres wide.
CELL = 0.2
WHITE = (0.9, 0.9, 0.9)

Shapes = dict[str, np.ndarray]


def surface_deform(actor: Person, target: Person) -> Shapes:
    """Blender's modifier, with the advantage that generated heads have one size and place."""
    bpy.ops.wm.read_homefile(use_empty=True)
    # In millimetres, as binding fails on very short edges.
    driver, driven = (add_mesh("Head", 1000 * each.vertices, each.faces) for each in (actor, target))
    modifier = driven.modifiers.new("Follow", "SURFACE_DEFORM")
    modifier.target = driver
    bpy.context.view_layer.objects.active = driven  # type: ignore[union-attr]
    bpy.ops.object.surfacedeform_bind(modifier=modifier.name)
    driver.shape_key_add()
    key, shapes = driver.shape_key_add(), {}
    read_vertices(driven)
    if not modifier.is_bound:
        raise RuntimeError("Surface Deform did not bind")
    for name, action in actor.actions.items():
        key_points(key).foreach_set("co", 1000 * (actor.vertices + action).ravel())
        key.value = 1
        shapes[name] = read_vertices(driven) / 1000
    return shapes


def strip(head: Person, shapes: Shapes, colour: tuple[float, ...]) -> np.ndarray:
    """The pixels of a row of close-ups."""
    bpy.ops.wm.read_homefile(use_empty=True)
    nose = head.vertices[head.vertices[:, 1].argmin()]
    for column, names in enumerate(SHOWN):
        posed = head.vertices + sum(shapes[name] - head.vertices for name in names) - nose
        for part, paint in ((head.skin, colour), (~head.skin, WHITE)):
            add_mesh("Head", posed, head.faces[part[head.faces[:, 0]]], paint).location = (CELL * column, 0, 2)
    add_set(look_at=(CELL * (len(SHOWN) - 1) / 2, 0, 2 - CELL / 20), view=(0, -5, 0))
    scene = current_scene()
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", CELL * len(SHOWN)
    scene.render.resolution_x, scene.render.resolution_y, scene.render.filepath = 1200, 200, str(PICTURE)
    scene.view_settings.exposure = -0.7
    bpy.ops.render.render(write_still=True)
    return np.array(Image.open(PICTURE).convert("RGB"))


def main() -> None:
    scores: dict[str, list[tuple[float, float]]] = {}
    for index in range(PAIRS):
        actor, target = person(2 * index), person(2 * index + 1).subdivided()
        source = KeySet.of(actor.clip(list(actor.actions)))
        results = {
            "Surface Deform": surface_deform(actor, target),
            "transferred": keyed(source, target.mesh),
            "added": keyed(None, target.mesh),
        }
        for label, shapes in results.items():
            error = float(np.mean([target.error(name, shapes[name]) for name in shapes]))
            gap = target.eye_showing("Left", shapes["eyeBlinkLeft"]) / target.eye_showing("Left", target.vertices)
            scores.setdefault(label, []).append((error, gap))
        if index == PICTURED:
            shapes = {name: key.vertices for name, key in source.keys.items()}
            rows = [strip(target, results[label], AFTER) for label in ("transferred", "added")]
            Image.fromarray(np.vstack([strip(actor, shapes, SOURCE), *rows])).save(PICTURE)
    for label, values in scores.items():
        (error, gap), (worst_error, worst_gap) = np.mean(values, 0), np.max(values, 0)
        print(f"{label:15} error {error:.0%} (worst {worst_error:.0%})  eye left showing {gap:.1%} ({worst_gap:.1%})")


if __name__ == "__main__":
    main()
