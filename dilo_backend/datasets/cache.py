"""Mesh files are parsed once, into arrays on disk that are then memory-mapped."""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from blender_addon.shared.formats.gltf import gltf_companions
from blender_addon.shared.formats.versions import read_json, write_json
from blender_addon.shared.output import writing
from dilo_backend.data.files import read_frames
from dilo_backend.data.formats.obj import ObjReader
from dilo_backend.data.sizes import surface_sizes
from dilo_backend.datasets.layout import frame_names
from dilo_backend.errors import InputError

# Raise it also when a reader changes what it makes of a file. Older entries are parsed again.
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Parsed:
    """One identity's meshes: each one's name, file and size, and digests of the topology and of all content."""

    folder: Path
    names: list[str]
    files: list[str]
    sizes: list[float]
    vertex_count: int
    topology: str
    digest: str

    def faces(self) -> np.ndarray:
        return np.load(self.folder / "faces.npy", allow_pickle=False)

    def vertices(self) -> np.ndarray:
        """Return a new memory map (M, V, 3), whose pages are released when it is dropped."""
        return np.memmap(self.folder / "vertices.f32", np.float32, "r", shape=(len(self.names), self.vertex_count, 3))


def cache_folder() -> Path:
    folder = Path(os.environ.get("DILO_CACHE") or user_cache_path("dilo"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def parsed(data: Path, identity: str, files: dict[Path, str], advance: Callable[[], None]) -> Parsed:
    """Return one identity's meshes from the cache, parsed again if a file has changed or the entry is damaged."""
    key = hashlib.sha256(os.fsencode(data.resolve() / identity)).hexdigest()[:24]
    folder = cache_folder() / f"meshes-{key}"
    stamps = [
        [name, *map(_stamp, [path, *filter(Path.is_file, gltf_companions(path))])] for path, name in files.items()
    ]
    with writing(folder), FileLock(folder.with_suffix(".lock")):
        if not (meshes := _intact(folder, stamps)):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            meshes = _parse(files, folder, advance)
            index = {"stamps": stamps, "meshes": meshes, "checksums": _checksums(folder, meshes)}
            write_json(folder / "index.json", index, FORMAT_VERSION)
    return Parsed(folder, **meshes)


def check_one_topology(files: Sequence[str], topologies: Sequence[str]) -> None:
    """Raise an InputError that names a file whose topology differs from the commonest one."""
    usual = Counter(topologies).most_common(1)[0][0]
    if odd := [file for file, topology in zip(files, topologies, strict=True) if topology != usual]:
        read_frames(odd[0]).check_topology(read_frames(files[topologies.index(usual)]).frame(0))


def _stamp(path: Path) -> list[str | int]:
    return [str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns]


def _intact(folder: Path, stamps: list) -> dict[str, Any] | None:
    """Return the fields of an entry that is of this version and of these files, and that has its checksums."""
    with suppress(OSError, ValueError, KeyError):
        index = read_json(folder / "index.json", FORMAT_VERSION)
        current = (index["format_version"], index["stamps"]) == (FORMAT_VERSION, stamps)
        if current and index["checksums"] == _checksums(folder, index["meshes"]):
            return index["meshes"]
    return None


def _checksums(folder: Path, meshes: dict[str, Any]) -> list[str]:
    with (folder / "vertices.f32").open("rb") as vertices, (folder / "faces.npy").open("rb") as faces:
        files = vertices, faces, BytesIO(json.dumps(meshes).encode())
        return [hashlib.file_digest(file, "sha256").hexdigest() for file in files]


def _parse(files: dict[Path, str], folder: Path, advance: Callable[[], None]) -> dict[str, Any]:
    names: list[str] = []
    sources: list[str] = []
    sizes: list[float] = []
    objs, topologies, digest = ObjReader(), [], hashlib.sha256()
    with (folder / "vertices.f32").open("wb") as store:
        for path, name in files.items():
            clip = read_frames(path, objs)
            first = clip.frame(0)
            count = len(clip.vertices)
            names += frame_names(clip, name)
            sources += [str(path.resolve())] * count
            sizes += surface_sizes(clip.vertices, clip.faces).tolist()
            if len(clip.faces) and min(sizes[-count:]) == 0:
                raise InputError(f"{path} has no surface: all its faces have zero area")
            topologies.append(first.topology)
            store.write(clip.vertices.data)
            digest.update(clip.vertices.data)
            advance()
    check_one_topology(list(map(str, files)), topologies)
    np.save(folder / "faces.npy", first.faces)
    return {
        "names": names,
        "files": sources,
        "sizes": sizes,
        "vertex_count": len(first.vertices),
        "topology": first.topology,
        "digest": digest.hexdigest(),
    }
