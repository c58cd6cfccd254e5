"""Wavefront OBJ geometry. trimesh splits these files by material and UV seam, which renumbers vertices."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np


def read_obj(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Every vertex in file order, and the polygons as triangle fans."""
    vertices: list[list[str]] = []
    faces: list[tuple[int, int, int]] = []
    for line in path.read_text("utf-8-sig", errors="replace").replace("\\\n", " ").splitlines():
        keyword, *words = line.partition("#")[0].split() or [""]
        if keyword == "v":
            vertices.append(words[:3])
        elif keyword == "f":
            numbers = (int(word.partition("/")[0]) for word in words)
            corners = [number + len(vertices) if number < 0 else number - 1 for number in numbers]
            faces += [(corners[0], corners[at], corners[at + 1]) for at in range(1, len(corners) - 1)]
    return np.array(vertices, float), np.array(faces, np.int64)


def write_objs(folder: Path, stems: Iterable[str], frames: Iterable[np.ndarray], faces: np.ndarray) -> None:
    triangles = "f %d %d %d\n" * len(faces) % tuple((faces + 1).ravel().tolist())
    for stem, vertices in zip(stems, frames, strict=True):
        points = "v %.9g %.9g %.9g\n" * len(vertices) % tuple(vertices.ravel().tolist())
        with (folder / f"{stem}.obj").open("x") as file:  # Where case does not count, two stems may be one name.
            file.write(points + triangles)
