"""A picture of a job: for each clip, a few frames of the source, and under them those of each target."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import bpy
import numpy as np

from ..client.client import finished
from ..scene.objects import evaluated, scene_object, triangles
from ..scene.read.skeleton_source import source_of
from ..scene.read.source import read_vertices
from ..scene.request import Character, Take
from ..scene.timeline import keeping_frame, set_frame
from ..shared.output import replacing
from .jobs import Clip

COLUMNS, CELL_PIXELS, SAMPLES = 8, 160, 6
# Shares of a cell: a character's largest extent in a clip, and the line of text above the clip.
FILL, CAPTION = 0.9, 0.15
# From the front, a little to the side and from above, in radians.
TURN, TILT = 0.6, 0.15
SOURCE_COLOUR, TARGET_COLOUR, PAPER = (0.25, 0.42, 0.7), (0.8, 0.45, 0.18), 0.9


class Row(NamedTuple):
    """A character's world-space vertices (T, V, 3) on a clip's pictured frames, and its triangles (F, 3)."""

    vertices: np.ndarray
    faces: np.ndarray


def source_rows(source: Character, takes: Sequence[Take]) -> list[Row]:
    rows = []
    for take in takes:
        with closing(source_of(source, [replace(take, frames=take.frames[:1])])) as first:
            faces = finished(first.survey(None)).shape.faces
        with closing(source_of(source, [take])) as whole:
            frames = [finished(whole.read(slice(at, at + 1))) for at in _pictured(len(take.frames))]
        rows.append(Row(np.concatenate(frames), faces))
    return rows


def write_sheet(path: Path, clips: list[Clip], sources: list[Row], targets: Sequence[Character]) -> None:
    """`sources` has a row for each clip, or none."""
    pictures = []
    for number, clip in enumerate(clips):
        rows = [(row, SOURCE_COLOUR) for row in sources[number : number + 1]]
        pictures.append(
            _rendered(clip.take.action or "", rows + [(_row(each, clip), TARGET_COLOUR) for each in targets])
        )
    pixels = np.concatenate(pictures[::-1])  # Blender's images start at the bottom.
    image: Any = bpy.data.images.new("Sheet", pixels.shape[1], len(pixels))
    image.pixels.foreach_set(pixels.ravel())
    with replacing(path) as draft:
        image.filepath_raw, image.file_format = str(draft), "PNG"
        image.save()
    bpy.data.images.remove(image)


def _pictured(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, COLUMNS)).round().astype(int).tolist()


def _row(character: Character, clip: Clip) -> Row:
    parts, frames = list(map(scene_object, character.parts)), []
    with keeping_frame() as scene:
        for at in _pictured(len(clip.span)):
            set_frame(scene, clip.span[at])
            frames.append(list(map(read_vertices, parts)))
        starts = np.cumsum([0, *map(len, frames[-1])])
        faces = [triangles(evaluated(obj).data) + start for obj, start in zip(parts, starts, strict=False)]
    return Row(np.stack(list(map(np.concatenate, frames))), np.concatenate(faces))


def _in_cells(frames: np.ndarray) -> np.ndarray:
    """Return frames (T, V, 3) side by side in cells of size one, as a camera sees them that looks down the Z axis."""
    frames = frames - frames.mean(1, keepdims=True) * (1, 1, 0)
    right, forward = np.array([np.cos(TURN), np.sin(TURN), 0]), np.array([np.sin(TURN), -np.cos(TURN), 0])
    towards = np.cos(TILT) * forward + (0, 0, np.sin(TILT))
    seen = frames @ np.column_stack([right, np.cross(towards, right), towards])
    low, high = seen.min((0, 1)), seen.max((0, 1))
    cells = (seen - (low + high) / 2) * FILL / max((high - low)[:2].max(), 1e-9)
    return cells + np.outer(np.arange(len(frames)), (1, 0, 0))[:, None] + (0.5, -0.5, 0)


def _rendered(caption: str, rows: list[tuple[Row, tuple[float, ...]]]) -> np.ndarray:
    """Return the pixels (H, W, 4) of one clip. Cycles needs no display or graphics driver."""
    data: Any = bpy.data
    scene, height = data.scenes.new("Sheet"), len(rows) + CAPTION
    made = [scene]

    def add(block: Any, location: Sequence[float], colour: tuple[float, ...] | None = None) -> Any:
        scene.collection.objects.link(obj := data.objects.new("Sheet", block))
        obj.location, obj.visible_shadow = location, False
        made.extend((obj, block))
        if colour:
            made.append(material := data.materials.new("Sheet"))
            block.materials.append(material)
            _paint(material, "Principled BSDF", colour)
        return obj

    try:
        for number, (row, colour) in enumerate(rows):
            add(_mesh(_in_cells(row.vertices), row.faces), (0, -number, 0), colour)
        text = add(data.curves.new("Sheet", "FONT"), (0.05, 0.03, 0), (0, 0, 0)).data
        text.body, text.size = caption, 0.8 * CAPTION
        add(data.lights.new("Sheet", "SUN"), (0, 0, 0)).rotation_euler = (-0.7, -0.5, 0)
        made[-1].energy = 2.5
        scene.camera = add(data.cameras.new("Sheet"), (COLUMNS / 2, CAPTION - height / 2, COLUMNS))
        scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", max(COLUMNS, height)
        made.append(world := data.worlds.new("Sheet"))
        _paint(world, "Background", (0.4 * PAPER,) * 3)
        scene.world, render = world, scene.render
        render.engine, render.film_transparent, scene.view_settings.view_transform = "CYCLES", True, "Standard"
        scene.cycles.samples, scene.cycles.max_bounces, scene.cycles.use_denoising = SAMPLES, 0, False
        render.resolution_x, render.resolution_y = COLUMNS * CELL_PIXELS, round(height * CELL_PIXELS)
        with TemporaryDirectory() as folder:
            render.filepath = f"{folder}/row.png"
            bpy.ops.render.render(write_still=True, scene=scene.name)
            made.append(image := data.images.load(render.filepath))
            image.pixels.foreach_get(pixels := np.empty(4 * render.resolution_x * render.resolution_y, np.float32))
    finally:
        data.batch_remove(made)
    pixels = pixels.reshape(-1, COLUMNS * CELL_PIXELS, 4)
    pixels[..., :3] = PAPER + pixels[..., 3:] * (pixels[..., :3] - PAPER)
    pixels[..., 3] = 1
    return pixels


def _paint(block: Any, node: str, colour: tuple[float, ...]) -> None:
    if not block.node_tree:  # Before Blender 5.
        block.use_nodes = True
    block.node_tree.nodes[node].inputs[0].default_value = (*colour, 1)


def _mesh(frames: np.ndarray, faces: np.ndarray) -> Any:
    """Return one mesh of all frames (T, V, 3)."""
    corners = (faces + frames.shape[1] * np.arange(len(frames))[:, None, None]).astype(np.int32).ravel()
    mesh = bpy.data.meshes.new("Sheet")
    for items, attribute, values, width in (
        (mesh.vertices, "co", frames.astype(np.float32).ravel(), 3),
        (mesh.loops, "vertex_index", corners, 1),
        (mesh.polygons, "loop_start", np.arange(0, len(corners), 3, dtype=np.int32), 1),
    ):
        items.add(len(values) // width)
        items.foreach_set(attribute, values)
    if bpy.app.version < (4, 0):
        mesh.polygons.foreach_set("loop_total", np.full(len(mesh.polygons), 3, np.int32))
    mesh.update(calc_edges=True)
    return mesh
