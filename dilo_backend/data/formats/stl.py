"""STL geometry, in which each triangle has three vertices of its own."""

from pathlib import Path

import numpy as np

from blender_addon.shared.formats.stl import stl_corners
from dilo_backend.data.formats.polygons import Geometry


def read_stl(path: Path) -> Geometry:
    vertices = stl_corners(path)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)
