"""Read meshes and clips from files and folders, and write clips. Vertex order and count never change."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.data.npz import read_npz, write_npz
from dilo_backend.data.obj import read_obj, write_objs
from dilo_backend.data.output import check_new_folder, new_folder
from dilo_backend.errors import InputError

SUFFIXES = (".npz", ".obj", ".ply", ".off", ".stl", ".glb", ".gltf")


def mesh_files(folder: Path) -> list[Path]:
    """The mesh files in a folder, with frame_2 before frame_10."""

    def numeric_order(path: Path) -> list[str | int]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path.stem.lower()))]

    files = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))
    return sorted(files, key=numeric_order)


def read_clip(path: str | Path) -> Clip:
    """An .npz, a folder of numbered meshes, or one mesh file as a single frame."""
    path = Path(path)
    if path.is_dir():
        return read_sequence(mesh_files(path), str(path))
    if not path.exists():
        raise InputError(f"{path} does not exist")
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a kind of file that DiLO reads ({', '.join(SUFFIXES)})")
    if suffix == ".npz":
        return read_npz(path)
    try:
        vertices, faces = read_obj(path) if suffix == ".obj" else _read_with_trimesh(path)
    except Exception as problem:  # trimesh's parsers fail on a damaged file in every imaginable way.
        raise InputError(f"{path} cannot be read as a mesh: {problem}") from problem
    return Clip(vertices[None], faces, name=str(path))


def read_sequence(files: list[Path], name: str) -> Clip:
    """The frames of several files of one topology, joined."""
    if not files:
        raise InputError(f"{name} holds no mesh files ({', '.join(SUFFIXES)})")
    clips = [read_clip(path) for path in files]
    first = clips[0].frame(0)
    for clip in clips[1:]:
        clip.check_topology(first)
    names = tuple(each for clip in clips for each in clip.names or [""] * len(clip.vertices))
    return replace(clips[0], vertices=np.concatenate([clip.vertices for clip in clips]), name=name, names=names)


def read_mesh(path: str | Path) -> Mesh:
    clip = read_clip(path)
    if len(clip.vertices) > 1:
        raise InputError(f"{path} has {len(clip.vertices)} frames, where one still mesh is needed")
    return clip.frame(0)


def check_destination(path: Path) -> None:
    """Refuse what `write_clip` could not write, before the work is done."""
    if path.suffix.lower() == ".npz":
        return
    if path.suffix.lower() in SUFFIXES:
        raise InputError(f"{path}: a result is written as an .npz or as a folder of meshes")
    check_new_folder(path)


def write_clip(path: str | Path, frames: np.ndarray, faces: np.ndarray) -> None:
    """Write an .npz, or else a new folder of OBJ files."""
    path = Path(path)
    check_destination(path)
    if path.suffix.lower() == ".npz":
        write_npz(path, vertices=frames, faces=faces)
    else:
        with new_folder(path) as draft:
            digits = max(4, len(str(len(frames))))
            write_objs(draft, (f"frame_{number + 1:0{digits}}" for number in range(len(frames))), frames, faces)


def _read_with_trimesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import trimesh  # Takes half a second, which the other formats need not pay.

    scene = trimesh.load_scene(path, process=False, fix_texture=False, skip_materials=True)
    geometry: Any = scene.to_geometry()
    return np.asarray(geometry.vertices), np.asarray(getattr(geometry, "faces", []))
