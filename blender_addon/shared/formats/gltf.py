"""The glTF and GLB containers."""

import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

GLTF_SUFFIXES = ".glb", ".gltf", ".vrm"
# The magic word, the version and the file's length; then each chunk's length and type.
GLB_HEADER, GLB_CHUNK_HEADER = struct.Struct("<4sII"), struct.Struct("<I4s")
GLTF_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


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
