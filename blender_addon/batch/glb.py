"""Read and add to a binary glTF file, as Blender's exporter writes it: one buffer, and nothing sparse or strided."""

import json
import struct
from typing import Any

import numpy as np

FILE_HEADER, CHUNK_HEADER = struct.Struct("<4sII"), struct.Struct("<I4s")
FLOAT = 5126
COMPONENTS = {5121: "u1", 5123: "<u2", 5125: "<u4", FLOAT: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
TYPES = {"translation": "VEC3", "rotation": "VEC4", "scale": "VEC3", "weights": "SCALAR"}

# A node's number, what is animated of it, and the values (T, N).
Channel = tuple[int, str, np.ndarray]


class Glb:
    def __init__(self, content: bytes) -> None:
        start = FILE_HEADER.size + CHUNK_HEADER.size
        end = start + CHUNK_HEADER.unpack_from(content, FILE_HEADER.size)[0]
        self.tree: dict[str, Any] = json.loads(content[start:end])
        self._buffer = bytearray(content[end + CHUNK_HEADER.size :])

    def array(self, number: int) -> np.ndarray:
        """An accessor's values (count, width)."""
        return self._view(number).copy()

    def change(self, number: int, values: np.ndarray) -> None:
        view = self._view(number)
        view[:] = values.reshape(view.shape)
        self.tree["accessors"][number] |= {"min": view.min(0).tolist(), "max": view.max(0).tolist()}

    def add(self, values: np.ndarray, kind: str) -> int:
        """The number of a new accessor."""
        views, accessors = self.tree["bufferViews"], self.tree["accessors"]
        count, length = values.size // WIDTHS[kind], 4 * values.size
        accessors.append({"bufferView": len(views), "componentType": FLOAT, "count": count, "type": kind})
        views.append({"buffer": 0, "byteOffset": len(self._buffer), "byteLength": length})
        self._buffer += bytes(length)
        self.change(len(accessors) - 1, values)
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
        chunks = (
            CHUNK_HEADER.pack(len(text), b"JSON") + text + CHUNK_HEADER.pack(len(self._buffer), b"BIN") + self._buffer
        )
        return FILE_HEADER.pack(b"glTF", 2, FILE_HEADER.size + len(chunks)) + chunks

    def _view(self, number: int) -> np.ndarray:
        accessor = self.tree["accessors"][number]
        start = self.tree["bufferViews"][accessor["bufferView"]].get("byteOffset", 0) + accessor.get("byteOffset", 0)
        shape = accessor["count"], WIDTHS[accessor["type"]]
        return np.ndarray(shape, COMPONENTS[accessor["componentType"]], self._buffer, start)
