"""STL geometry. trimesh welds the vertices of a file of several solids, whatever it is told."""

import re
from pathlib import Path

import numpy as np

from blender_addon.shared.limits import check_size
from dilo_backend.data.formats.polygons import Geometry
from dilo_backend.errors import InputError

# Eighty bytes of any text, even 'solid', and the number of triangles.
HEADER = 84
TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", 9), ("attribute", "<u2")])


def read_stl(path: Path) -> Geometry:
    with path.open("rb") as file:
        count = int.from_bytes(file.read(HEADER)[-4:], "little")
    if path.stat().st_size == HEADER + TRIANGLE.itemsize * count:
        check_size(str(path), InputError, vertices=3 * count)
        vertices = np.fromfile(path, TRIANGLE, offset=HEADER)["corners"].reshape(-1, 3)
    else:
        text = path.read_bytes().strip().lower().replace(b"\r", b"\n")
        if b"endsolid" not in text.rpartition(b"\n")[2]:
            raise ValueError("it is cut short, or no STL file")
        check_size(str(path), InputError, vertices=3 * text.count(b"endfacet"))
        vertices = np.array(re.findall(rb"\n\s*vertex\s+(\S+)\s+(\S+)\s+(\S+)", text), float)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)
