"""Wavefront OBJ geometry. trimesh splits these files by material and UV seam, which renumbers vertices."""

import re
from array import array
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from blender_addon.shared.limits import check_size
from dilo_backend.data.formats.polygons import Geometry, fans
from dilo_backend.errors import InputError

# Like C, take 3.1+e2, whose sign is misplaced, for 3.1.
MISPLACED_EXPONENT = re.compile(r"[+-][eE]\d+$")


class ObjReader:
    """Reads OBJ files, and reuses the last one's faces while they repeat, as in the frames of a clip."""

    def __init__(self) -> None:
        self._last: tuple[bytes, Geometry] | None = None

    def __call__(self, path: Path) -> Geometry:
        with path.open("rb") as file:
            counts = [(each.count(b"\nv "), each.count(b"\nf ")) for each in iter(partial(file.read, 2**20), b"")]
        check_size(str(path), InputError, vertices=sum(v for v, _ in counts), triangles=sum(f for _, f in counts))
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\\\n", b" ")
        head, _, tail = (b"\n" + content).partition(b"\nf ")
        if self._last and tail and tail == self._last[0]:
            lines, (vertices, faces) = re.findall(rb"\nv[ \t]([^\n]*)", head), self._last[1]
            # Whatever is unusual, such as vertices among the faces, is left to the full parser.
            if len(lines) == len(vertices):
                with suppress(ValueError):
                    return np.loadtxt(lines, usecols=(0, 1, 2), ndmin=2), faces
        self._last = tail, _parse(content.decode(errors="replace"))
        return self._last[1]


def _parse(text: str) -> Geometry:
    """Return every vertex in file order, and the polygons as triangle fans."""
    coordinates, corners, sizes = array("d"), array("q"), array("q")
    for line in text.split("\n"):
        keyword, *words = line.partition("#")[0].split() or [""]
        if keyword in ("v", "f") and len(words) < 3:
            raise ValueError(f"the line '{line.strip()}' is cut short")
        if keyword == "v":
            coordinates.extend(map(_coordinate, words[:3]))
        elif keyword == "f":
            numbers = [int(word.partition("/")[0]) for word in words]
            corners.extend([number + len(coordinates) // 3 if number < 0 else number - 1 for number in numbers])
            sizes.append(len(numbers))
    return np.reshape(coordinates, (-1, 3)), fans(np.array(corners), np.array(sizes))


def _coordinate(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return float(MISPLACED_EXPONENT.sub("", word))


def write_objs(folder: Path, stems: Iterable[str], frames: Iterable[np.ndarray], faces: np.ndarray) -> None:
    triangles = "f %d %d %d\n" * len(faces) % tuple((faces + 1).ravel().tolist())
    for stem, vertices in zip(stems, frames, strict=True):
        points = "v %.9g %.9g %.9g\n" * len(vertices) % tuple(vertices.ravel().tolist())
        with (folder / f"{stem}.obj").open("x") as file:  # Where case does not count, two stems may be one name.
            file.write(points + triangles)
