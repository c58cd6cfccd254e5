"""Add animations to a binary glTF file of one buffer."""

import json
from pathlib import Path

import numpy as np

from ..shared.formats.gltf import GLB_CHUNK_HEADER, GLB_HEADER, GLTF_WIDTHS, unpack_gltf

FLOAT = 5126
TYPES = {"translation": "VEC3", "rotation": "VEC4", "scale": "VEC3", "weights": "SCALAR"}

# A node's number, what is animated of it, its keyframes' times (T,) in seconds, and their values (T, N).
Channel = tuple[int, str, np.ndarray, np.ndarray]


class Glb:
    def __init__(self, path: Path) -> None:
        self.tree, binary = unpack_gltf(path)
        self._buffer = bytearray(binary or b"")
        self._added: dict[tuple[str, bool, bytes], int] = {}

    def add_animation(self, name: str, channels: list[Channel]) -> None:
        samplers = [
            {"input": self._add(times, "SCALAR", bounded=True), "output": self._add(values, TYPES[kind], bounded=False)}
            for _, kind, times, values in channels
        ]
        targets = [{"node": node, "path": kind} for node, kind, _, _ in channels]
        played = [{"sampler": number, "target": target} for number, target in enumerate(targets)]
        self.tree.setdefault("animations", []).append({"name": name, "samplers": samplers, "channels": played})

    def _add(self, values: np.ndarray, kind: str, bounded: bool) -> int:
        """Return the number of an accessor of floats. All lie in one view, and equal ones are shared."""
        views, accessors = self.tree["bufferViews"], self.tree["accessors"]
        rows = values.astype("<f4").reshape(-1, GLTF_WIDTHS[kind])
        if (key := (kind, bounded, rows.tobytes())) not in self._added:
            if not self._added:
                views.append({"buffer": 0, "byteOffset": len(self._buffer), "byteLength": 0})
            self._added[key], place = (
                len(accessors),
                {"bufferView": len(views) - 1, "byteOffset": views[-1]["byteLength"]},
            )
            bounds = {"min": rows.min(0).tolist(), "max": rows.max(0).tolist()} if bounded else {}
            accessors.append(place | {"componentType": FLOAT, "count": len(rows), "type": kind} | bounds)
            views[-1]["byteLength"] += rows.nbytes
            self._buffer += rows.tobytes()
        return self._added[key]

    def packed(self) -> bytes:
        self.tree["buffers"][0]["byteLength"] = len(self._buffer)
        text = json.dumps(self.tree, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        chunks = (b"JSON", text), (b"BIN", self._buffer)
        body = b"".join(GLB_CHUNK_HEADER.pack(len(content), kind) + content for kind, content in chunks)
        return GLB_HEADER.pack(b"glTF", 2, GLB_HEADER.size + len(body)) + body
