"""OFF geometry. trimesh takes a file that is cut short among its faces for a whole one."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from blender_addon.shared.limits import check_size
from dilo_backend.data.formats.polygons import Geometry, fans
from dilo_backend.errors import InputError


def read_off(path: Path) -> Geometry:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = (words for line in file if (words := line.partition("#")[0].split()))
        if not (start := re.fullmatch(r"(?i)(?:[A-Z]*OFF|(?=\d+ \d+))(.*)", " ".join(next(rows, [])))):
            raise ValueError("it starts with neither 'OFF' nor its numbers of vertices and faces")
        vertex_count, face_count = map(int, (start[1].split() or next(rows))[:2])
        check_size(str(path), InputError, vertices=vertex_count, triangles=face_count)
        vertices = [words[:3] for words in islice(rows, vertex_count)]
        polygons = [words[: 1 + int(words[0])] for words in islice(rows, face_count)]
    sizes = np.array([words[0] for words in polygons], int)
    corners = np.array([word for words in polygons for word in words[1:]], int)
    if (len(vertices), len(polygons), len(corners)) != (vertex_count, face_count, sizes.sum()):
        raise ValueError("it is cut short")
    return np.array(vertices, float), fans(corners, sizes)
