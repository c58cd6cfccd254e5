"""Draw the 52 ARKit expressions on three unlike heads, and keep the last as docs/images/expressions.png.

python -m scripts.benchmark.expressions [FOLDER FOR THE OTHER SHEETS]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from dilo_backend.data.keys import KeySet
from dilo_backend.geometry.raster import rasterise
from dilo_backend.geometry.surface import point_normals, unit
from dilo_backend.transfer.key_sets import add_expressions
from scripts.benchmark.heads import Person, person
from scripts.benchmark.toons import anime, doll

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "expressions.png"
# Each close-up has this many pixels a side, and is this many metres wide.
CELL, WIDTH, COLUMNS = 130, 0.19, 9
LIGHT = unit(np.array([0.3, -1, 0.3]))
SKIN, WHITE, IRIS, HOLLOW = (240, 185, 145), (255, 255, 255), (50, 90, 170), (110, 40, 45)


def close_up(head: Person, vertices: np.ndarray, colours: np.ndarray) -> Image.Image:
    middle = head.vertices[head.eyeball("Left")].mean(0) * (0, 1, 1) - (0, 0, 0.025)
    depths, seen = rasterise((vertices - middle) * 2 * CELL / WIDTH + CELL, head.faces, 2 * CELL)
    shades = 0.45 + 0.55 * np.abs(point_normals(vertices, head.faces) @ LIGHT)
    pixels = (colours * shades[:, None])[head.faces].mean(1)[seen]
    pixels[depths > 1.9 * CELL] = HOLLOW
    pixels[seen < 0] = WHITE
    return Image.fromarray(pixels.transpose(1, 0, 2)[::-1].astype(np.uint8)).reduce(2)


def sheet(head: Person) -> Image.Image:
    colours = np.where(head.skin[:, None], SKIN, WHITE)
    edges, counts = np.unique(np.sort(head.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0, return_counts=True)
    colours[np.intersect1d(edges[counts == 1], np.flatnonzero(head.skin))] = HOLLOW  # Outlines lids and lips.
    for eye in (np.flatnonzero(head.eyeball(side)) for side in ("Left", "Right")):
        colours[eye[head.pieces[eye] == head.pieces[eye].max()]] = IRIS
    (result,) = add_expressions([KeySet(head.mesh)])
    shapes = {"neutral": head.vertices} | {name: key.vertices for name, key in result.keys.items()}
    shapes["jawOpen + mouthClose"] = shapes["jawOpen"] + shapes["mouthClose"] - head.vertices
    image = Image.new("RGB", (CELL * COLUMNS, CELL * len(shapes) // COLUMNS))
    for number, (name, vertices) in enumerate(shapes.items()):
        cell = close_up(head, vertices, colours)
        ImageDraw.Draw(cell).text((CELL / 2, 3), name, "black", anchor="mt")
        image.paste(cell, (CELL * (number % COLUMNS), CELL * (number // COLUMNS)))
    return image


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        sheet(person(1)).save(folder / "lifelike.png")
        sheet(doll(person(3))).save(folder / "doll.png")
    sheet(anime()).quantize(128).save(PICTURE, optimize=True)
