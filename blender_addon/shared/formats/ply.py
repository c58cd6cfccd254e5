"""PLY files, binary or text, as tables of their elements."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..limits import check_size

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
