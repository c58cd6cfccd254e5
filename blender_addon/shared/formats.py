"""The file formats that both the add-on and the backend handle themselves: versioned JSON, glTF and STL."""

import json
import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from .limits import check_size
from .output import replacing

GLTF_SUFFIXES = ".glb", ".gltf", ".vrm"
# The magic word, the version and the file's length; then each chunk's length and type.
GLB_HEADER, GLB_CHUNK_HEADER = struct.Struct("<4sII"), struct.Struct("<I4s")
GLTF_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
GLTF_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
# Eighty bytes of any text, even 'solid', and the number of triangles.
STL_HEADER = 84
STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", 9), ("attribute", "<u2")])


def write_json(path: Path, content: Mapping[str, object], version: int = 1) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": version, **content}, indent=1))


def read_json(path: Path, version: int = 1) -> dict[str, Any]:
    return versioned(json.loads(path.read_bytes()), version)


def versioned(content: object, version: int) -> dict[str, Any]:
    """Return a file's parsed content, or raise ValueError unless it has a `format_version` of at most `version`."""
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int | float):
        raise ValueError(f"it lacks 'format_version', which should be the number {version}")
    if content["format_version"] > version:
        raise ValueError("it was written by a newer release of DiLO; upgrade to read it")
    return content


def unpack_gltf(path: Path) -> tuple[dict[str, Any], memoryview | None]:
    """Return a glTF file's JSON, and its binary chunk if it has one; or raise ValueError."""
    content = path.read_bytes()
    if path.suffix.lower() == ".gltf":
        return json.loads(content), None
    magic, _, length = GLB_HEADER.unpack(content[: GLB_HEADER.size].ljust(GLB_HEADER.size))
    if magic != b"glTF" or length > len(content):
        raise ValueError("it is cut short, or no GLB file")
    chunks, rest = dict[bytes, memoryview](), memoryview(content)[GLB_HEADER.size : length]
    while len(rest) >= GLB_CHUNK_HEADER.size:
        size, kind = GLB_CHUNK_HEADER.unpack_from(rest)
        chunks.setdefault(kind, rest[GLB_CHUNK_HEADER.size :][:size])
        rest = rest[GLB_CHUNK_HEADER.size + size :]
    return json.loads(bytes(chunks.get(b"JSON", b""))), chunks.get(b"BIN\0")


def gltf_companions(path: Path) -> list[Path]:
    """Return the buffers and images that a glTF file keeps in other files. Any other file has none."""
    try:
        tree = unpack_gltf(path)[0] if path.suffix.lower() in GLTF_SUFFIXES else {}
        uris = [each["uri"] for kind in ("buffers", "images") for each in tree.get(kind, ()) if "uri" in each]
        return [path.parent / unquote(uri) for uri in uris if not uri.startswith("data:")]
    except (OSError, ValueError, AttributeError, TypeError):
        return []  # Whoever reads the file says what is wrong with it.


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
