"""Add animations to a binary glTF file of one buffer."""

import json
from pathlib import Path

import numpy as np

from ..shared.formats.gltf import GLB_CHUNK_HEADER, GLB_HEADER, GLTF_WIDTHS, unpack_gltf

FLOAT = 5126
TYPES = {"translation": "VEC3", "rotation": "VEC4", "scale": "VEC3", "weights": "SCALAR"}

# A node's number, what is animated of it, and the values (T, N).
Channel = tuple[int, str, np.ndarray]


class Glb:
    def __init__(self, path: Path) -> None:
        self.tree, binary = unpack_gltf(path)
        self._buffer = bytearray(binary or b"")

    def add(self, values: np.ndarray, kind: str) -> int:
        """Return the number of a new accessor of floats."""
        views, accessors = self.tree["bufferViews"], self.tree["accessors"]
        rows = values.astype("<f4").reshape(-1, GLTF_WIDTHS[kind])
        bounds = {"min": rows.min(0).tolist(), "max": rows.max(0).tolist()}
        accessors.append({"bufferView": len(views), "componentType": FLOAT, "count": len(rows), "type": kind} | bounds)
        views.append({"buffer": 0, "byteOffset": len(self._buffer), "byteLength": rows.nbytes})
        self._buffer += rows.tobytes()
        return len(accessors) - 1

    def add_animation(self, name: str, times: np.ndarray, channels: list[Channel]) -> None:
        clock = self.add(times, "SCALAR")
        samplers = [{"input": clock, "output": self.add(values, TYPES[kind])} for _, kind, values in channels]
        targets = [{"node": node, "path": kind} for node, kind, _ in channels]
        played = [{"sampler": number, "target": target} for number, target in enumerate(targets)]
        self.tree.setdefault("animations", []).append({"name": name, "samplers": samplers, "channels": played})

    def packed(self) -> bytes:
        self.tree["buffers"][0]["byteLength"] = len(self._buffer)
        text = json.dumps(self.tree, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        chunks = (b"JSON", text), (b"BIN", self._buffer)
        body = b"".join(GLB_CHUNK_HEADER.pack(len(content), kind) + content for kind, content in chunks)
        return GLB_HEADER.pack(b"glTF", 2, GLB_HEADER.size + len(body)) + body
