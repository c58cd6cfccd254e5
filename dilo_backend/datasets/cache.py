"""Mesh files are parsed once, into arrays on disk that are then memory-mapped."""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from blender_addon.shared.output import replacing, writing
from dilo_backend.data.files import read_clip
from dilo_backend.data.formats.obj import ObjReader
from dilo_backend.data.sizes import surface_sizes
from dilo_backend.datasets.layout import frame_names
from dilo_backend.errors import InputError

FORMAT_VERSION = 1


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
        """A new map (M, V, 3) each time, so that pages leave the process with the array."""
        return np.memmap(self.folder / "vertices.f32", np.float32, "r", shape=(len(self.names), self.vertex_count, 3))


def cache_folder() -> Path:
    folder = Path(os.environ.get("DILO_CACHE") or user_cache_path("dilo"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def parsed(data: Path, identity: str, files: dict[Path, str], advance: Callable[[], None]) -> Parsed:
    """The cached meshes of one identity in a data set, parsed again if any of its files changed."""
    key = hashlib.sha256(os.fsencode(data.resolve() / identity)).hexdigest()[:24]
    folder = cache_folder() / f"meshes-{key}"
    stamps = [[str(path.resolve()), name, path.stat().st_size, path.stat().st_mtime_ns] for path, name in files.items()]
    with writing(folder), FileLock(folder.with_suffix(".lock")):
        index = _read_index(folder)
        if (index.get("format_version"), index.get("stamps")) != (FORMAT_VERSION, stamps):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            index = {"format_version": FORMAT_VERSION, "stamps": stamps, "meshes": _parse(files, folder, advance)}
            # The index comes last, so an entry that has one is whole.
            with replacing(folder / "index.json") as draft:
                draft.write_text(json.dumps(index))
    return Parsed(folder, **index["meshes"])


def check_one_topology(files: Sequence[str], topologies: Sequence[str]) -> None:
    """Name the file that differs from most."""
    usual = Counter(topologies).most_common(1)[0][0]
    if odd := [file for file, topology in zip(files, topologies, strict=True) if topology != usual]:
        read_clip(odd[0]).check_topology(read_clip(files[topologies.index(usual)]).frame(0))


def _read_index(folder: Path) -> dict:
    try:
        index = json.loads((folder / "index.json").read_text())
        entry = Parsed(folder, **index["meshes"])
        entry.vertices(), entry.faces()
    except (OSError, EOFError, ValueError, KeyError, TypeError):
        return {}
    return index


def _parse(files: dict[Path, str], folder: Path, advance: Callable[[], None]) -> dict[str, object]:
    names: list[str] = []
    sources: list[str] = []
    sizes: list[float] = []
    objs, topologies, digest = ObjReader(), [], hashlib.sha256()
    with (folder / "vertices.f32").open("wb") as store:
        for path, name in files.items():
            clip = read_clip(path, objs)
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
