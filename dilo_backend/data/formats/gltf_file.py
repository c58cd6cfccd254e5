"""A glTF 2.0 file's JSON and accessors.

trimesh reorders meshes and ignores sparse accessors, skins and morph weights; pygltflib decodes no accessors.
"""

from base64 import b64decode
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from blender_addon.shared.formats.gltf import GLTF_WIDTHS, unpack_gltf
from blender_addon.shared.limits import MAX_TRIANGLES

COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


class GltfFile:
    """A .gltf, .glb or .vrm file. `tree` is its JSON. Damage raises built-in errors, for `reading` to present."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tree, binary = unpack_gltf(path)
        self._buffers = {0: binary} if binary else {}
        if compressed := COMPRESSIONS.intersection(self.tree.get("extensionsRequired", ())):
            raise ValueError(f"it is compressed with {compressed.pop()}; export it without")
        if not (version := str(self.tree.get("asset", {}).get("version", 2))).startswith("2"):
            raise ValueError(f"it is glTF {version}; export it as glTF 2.0")

    def count(self, accessor: int) -> int:
        return self.tree["accessors"][accessor]["count"]

    def array(self, accessor: int) -> np.ndarray:
        """Return an accessor's values (count, width), with sparse ones put in and normalised integers as floats."""
        fields = self.tree["accessors"][accessor]
        kind, count, width = fields["componentType"], fields["count"], GLTF_WIDTHS[fields["type"]]
        if count > 3 * MAX_TRIANGLES:
            raise ValueError(f"an accessor has {count:,} values, more than any mesh that DiLO takes")
        if "bufferView" in fields:
            values = self._rows(fields, kind, count, width)
        else:
            values = np.zeros((count, width), COMPONENTS[kind])
        if sparse := fields.get("sparse"):
            indices = self._rows(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)
            values[indices[:, 0]] = self._rows(sparse["values"], kind, sparse["count"], width)
        if fields.get("normalized") and values.dtype.kind != "f":
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def _rows(self, place: dict[str, Any], kind: int, count: int, width: int) -> np.ndarray:
        view, dtype = self.tree["bufferViews"][place["bufferView"]], np.dtype(COMPONENTS[kind])
        content = self._buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]
        start, stride = place.get("byteOffset", 0), view.get("byteStride") or width * dtype.itemsize
        if start + (count - 1) * stride + width * dtype.itemsize > len(content):
            raise ValueError("its buffer is cut short")
        return np.ndarray((count, width), dtype, content, start, (stride, dtype.itemsize)).copy()

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self.tree["buffers"][index]["uri"]
            if uri.startswith("data:"):
                self._buffers[index] = memoryview(b64decode(uri.partition(",")[2]))
            elif (file := self.path.parent / unquote(uri)).is_file():
                self._buffers[index] = memoryview(file.read_bytes())
            else:
                raise ValueError(f"its buffer {file} is missing")
        return self._buffers[index]
