"""The file formats that both the add-on and the backend handle themselves: versioned JSON, glTF, STL and PLY."""

import json
import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np

from .limits import check_size
from .output import replacing

GLTF_SUFFIXES = ".glb", ".gltf", ".vrm"
# The magic word, the version and the file's length; then each chunk's length and type.
GLB_HEADER, GLB_CHUNK_HEADER = struct.Struct("<4sII"), struct.Struct("<I4s")
GLTF_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
# Eighty bytes of any text, even 'solid', and the number of triangles.
STL_HEADER = 84
STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", 9), ("attribute", "<u2")])
PLY_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
# The other types have the names that NumPy gives them.
PLY_TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}
# Follows a list's name in the name of the field that holds its length.
PLY_LENGTH = " length"


@dataclass(frozen=True)
class PlyElement:
    """`properties` are each name's type, or for a list the types of its length and of its items."""

    count: int
    properties: dict[str, list[np.dtype]] = field(default_factory=dict)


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


def ply_tables(path: Path) -> dict[str, dict[str, np.ndarray]]:
    """Return the flattened values of each property of each element that has rows, or raise ValueError.

    trimesh refuses binary files that mix triangles and quads. It and Blender take part of a file for the whole.
    """
    with path.open("rb") as file:
        elements, is_text = _ply_header(file)
        vertices, faces = (elements.get(name, PlyElement(0)).count for name in ("vertex", "face"))
        check_size("it", ValueError, vertices=vertices, triangles=faces)
        # Text is read as a binary file of doubles.
        body = memoryview(np.array(file.read().split(), float).tobytes() if is_text else file.read())
    tables = {}
    for name, element in elements.items():
        if element.count:
            tables[name], body = _ply_rows(element, body)
    return tables


def ply_header_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield lines without reading past them. The first tells whether they end in a bare CR, as data may start in LF."""
    if not (start := re.match(rb"(?i)(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r*\n|\r)", file.read(32))):
        raise ValueError("it does not start with 'ply'")
    file.seek(start.end())
    line = bytearray()
    while byte := file.read(1):
        line += byte
        if byte == start[1][-1:]:
            yield bytes(line)
            line.clear()
    yield bytes(line)


def _ply_header(file: BinaryIO) -> tuple[dict[str, PlyElement], bool]:
    """Return the elements by name, and whether the body is text."""
    elements: dict[str, PlyElement] = {}
    order = None
    for line in ply_header_lines(file):
        match line.decode(errors="replace").split():
            case ["format", encoding, *_]:
                order = PLY_BYTE_ORDERS.get(encoding)
            case ["element", name, count]:
                elements[name] = PlyElement(int(count))
            case ["property", *kinds, name]:
                types = [np.dtype(PLY_TYPES.get(kind, kind)) for kind in kinds if kind != "list"]
                stored = [each.newbyteorder(order) if order else np.dtype(float) for each in types]  # type: ignore[arg-type]
                [*elements.values()][-1].properties[name] = stored
            case ["end_header"]:
                return elements, order is None
    raise ValueError("it ends within its header")


def _ply_rows(element: PlyElement, body: memoryview) -> tuple[dict[str, np.ndarray], memoryview]:
    """Return each property's values, flattened, and the rest of the body. Like rows are read in runs."""
    runs, left, guess = [], element.count, element.count
    while left:
        layout = _ply_layout(element, body)
        rows = _ply_values(body, layout, max(min(left, guess, len(body) // layout.itemsize), 1))
        for name in layout.names or ():
            if name.endswith(PLY_LENGTH) and (differs := rows[name] != rows[name][0]).any():
                rows = rows[: differs.argmax()]
        runs.append(rows)
        body, left, guess = body[rows.nbytes :], left - len(rows), 4 * len(rows)
    return {name: np.concatenate([rows[name].ravel() for rows in runs]) for name in layout.names or ()}, body


def _ply_layout(element: PlyElement, body: memoryview) -> np.dtype:
    fields: list[tuple] = []
    for name, (*length, kind) in element.properties.items():
        if length:
            fields.append((name + PLY_LENGTH, *length))
            fields.append((name, kind, (int(_ply_values(body, np.dtype(fields), 1)[name + PLY_LENGTH][0]),)))
        else:
            fields.append((name, kind))
    return np.dtype(fields)


def _ply_values(body: memoryview, layout: np.dtype, count: int) -> np.ndarray:
    if len(body) < count * layout.itemsize:
        raise ValueError("it is cut short")
    return np.frombuffer(body, layout, count)
