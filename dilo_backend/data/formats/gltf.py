"""glTF geometry, through trimesh. All that a file shows becomes one mesh."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from blender_addon.shared.limits import check_size
from dilo_backend.data.formats.polygons import Geometry
from dilo_backend.errors import InputError

# The magic word, the file's length, and that of the JSON which follows.
GLB_HEADER = struct.Struct("<4s4xII4x")
# trimesh gives zeros for the vertices that it cannot unpack.
COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


def read_gltf(path: Path) -> Geometry:
    tree = _tree(path)
    if compressed := COMPRESSIONS.intersection(tree.get("extensionsRequired", ())):
        raise ValueError(f"it is compressed with {compressed.pop()}; export it without")
    meshes = (tree["meshes"][node["mesh"]] for node in tree.get("nodes", []) if "mesh" in node)
    positions = (part["attributes"]["POSITION"] for mesh in meshes for part in mesh["primitives"])
    check_size(str(path), InputError, vertices=sum(tree["accessors"][each]["count"] for each in positions))

    import trimesh  # Takes half a second, which the other formats need not pay.

    parts: list[Any] = trimesh.load_scene(path, process=False, skip_materials=True).dump()
    # Not trimesh's own joining, which drops point clouds.
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [part.faces + start for part, start in zip(parts, starts, strict=False) if hasattr(part, "faces")]
    return np.vstack([np.zeros((0, 3)), *(part.vertices for part in parts)]), np.vstack([np.zeros((0, 3), int), *faces])


def _tree(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        length = -1
        if path.suffix.lower() == ".glb":
            magic, whole, length = GLB_HEADER.unpack(file.read(GLB_HEADER.size).ljust(GLB_HEADER.size))
            if magic != b"glTF" or whole > path.stat().st_size:
                raise ValueError("it is cut short, or no GLB file")
        return json.loads(file.read(length))
