"""PLY geometry. trimesh refuses binary files that mix triangles and quads, and takes half a text file for a whole."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from blender_addon.shared.limits import check_size
from dilo_backend.data.formats.polygons import Geometry, fans, strips
from dilo_backend.errors import InputError

BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
# The other types have the names that NumPy gives them.
TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}
# Follows a list's name in the name of the field that holds its length.
LENGTH = " length"


@dataclass(frozen=True)
class Element:
    """`properties` are each name's type, or for a list the types of its length and of its items."""

    count: int
    properties: dict[str, list[np.dtype]] = field(default_factory=dict)


def read_ply(path: Path) -> Geometry:
    with path.open("rb") as file:
        elements, is_text = _read_header(file)
        vertices, faces = (elements.get(name, Element(0)).count for name in ("vertex", "face"))
        check_size(str(path), InputError, vertices=vertices, triangles=faces)
        # Text is read as a binary file of doubles.
        body = memoryview(np.array(file.read().split(), float).tobytes() if is_text else file.read())
    tables = {}
    for name, element in elements.items():
        if element.count:
            tables[name], body = _read_rows(element, body)
    points = np.stack([tables["vertex"][axis] for axis in "xyz"], 1) if vertices else np.zeros((0, 3))
    triangles = [np.zeros((0, 3), int)]
    if faces:
        triangles.append(fans(*_corner_lists(tables["face"])))
    if "tristrips" in tables:
        triangles.append(_strip_triangles(*_corner_lists(tables["tristrips"])))
    return points, np.vstack(triangles)


def _corner_lists(table: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertex indices of all rows, and each row's count of them."""
    name = "vertex_index" if "vertex_index" in table else "vertex_indices"
    return table[name], table[name + LENGTH]


def _strip_triangles(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A strip ends with its row, or at the index -1."""
    strip = np.repeat(np.arange(len(sizes)), sizes.astype(int)) + np.cumsum(corners < 0)
    return strips(corners[corners >= 0], np.bincount(strip[corners >= 0]))


def _header_lines(file: BinaryIO) -> Iterator[bytes]:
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


def _read_header(file: BinaryIO) -> tuple[dict[str, Element], bool]:
    """Return the elements by name, and whether the body is text."""
    elements: dict[str, Element] = {}
    order = None
    for line in _header_lines(file):
        match line.decode(errors="replace").split():
            case ["format", encoding, *_]:
                order = BYTE_ORDERS.get(encoding)
            case ["element", name, count]:
                elements[name] = Element(int(count))
            case ["property", *kinds, name]:
                types = [np.dtype(TYPES.get(kind, kind)) for kind in kinds if kind != "list"]
                stored = [each.newbyteorder(order) if order else np.dtype(float) for each in types]  # type: ignore[arg-type]
                [*elements.values()][-1].properties[name] = stored
            case ["end_header"]:
                return elements, order is None
    raise ValueError("it ends within its header")


def _read_rows(element: Element, body: memoryview) -> tuple[dict[str, np.ndarray], memoryview]:
    """Return each property's values, flattened, and the rest of the body. Like rows are read in runs."""
    runs, left, guess = [], element.count, element.count
    while left:
        layout = _row_layout(element, body)
        rows = _values(body, layout, max(min(left, guess, len(body) // layout.itemsize), 1))
        for name in layout.names or ():
            if name.endswith(LENGTH) and (differs := rows[name] != rows[name][0]).any():
                rows = rows[: differs.argmax()]
        runs.append(rows)
        body, left, guess = body[rows.nbytes :], left - len(rows), 4 * len(rows)
    return {name: np.concatenate([rows[name].ravel() for rows in runs]) for name in layout.names or ()}, body


def _row_layout(element: Element, body: memoryview) -> np.dtype:
    fields: list[tuple] = []
    for name, (*length, kind) in element.properties.items():
        if length:
            fields.append((name + LENGTH, *length))
            fields.append((name, kind, (int(_values(body, np.dtype(fields), 1)[name + LENGTH][0]),)))
        else:
            fields.append((name, kind))
    return np.dtype(fields)


def _values(body: memoryview, layout: np.dtype, count: int) -> np.ndarray:
    if len(body) < count * layout.itemsize:
        raise ValueError("it is cut short")
    return np.frombuffer(body, layout, count)
