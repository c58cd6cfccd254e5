"""STL files, binary or text."""

import re
from pathlib import Path

import numpy as np

from ..limits import check_size

# Eighty bytes of any text, even 'solid', and the number of triangles.
STL_HEADER = 84
STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", 9), ("attribute", "<u2")])


def stl_corners(path: Path) -> np.ndarray:
    """Return the corners (3F, 3) of an STL file's triangles, or raise ValueError. Trailing bytes are ignored.

    trimesh welds the vertices of several solids, and Blender takes part of a file for the whole.
    """
    with path.open("rb") as file:
        count = int.from_bytes(file.read(STL_HEADER)[-4:], "little")
    # Any four bytes of text count more triangles than a file has room for.
    if count and path.stat().st_size >= STL_HEADER + STL_TRIANGLE.itemsize * count:
        check_size("it", ValueError, vertices=3 * count)
        return np.fromfile(path, STL_TRIANGLE, count, offset=STL_HEADER)["corners"].reshape(-1, 3)
    text, end, after = path.read_bytes().lower().replace(b"\r", b"\n").rpartition(b"endsolid")
    if not end or re.search(rb"\n\s*(solid|facet)", after):
        raise ValueError("it is cut short, or no STL file")
    check_size("it", ValueError, vertices=3 * text.count(b"endfacet"))
    return np.array(re.findall(rb"\n\s*vertex\s+(\S+)\s+(\S+)\s+(\S+)", text), float)
