"""Read meshes and clips from files and folders, and write clips. Vertex order and count never change."""

__lazy_modules__ = [
    "dilo_backend.data.formats.bvh",
    "dilo_backend.data.formats.gltf",
    "dilo_backend.data.formats.gltf_animation",
]

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from blender_addon.shared.formats.gltf import GLTF_SUFFIXES
from blender_addon.shared.limits import check_size
from blender_addon.shared.output import check_file, check_new_folder, new_folder
from dilo_backend.data.formats.bvh import read_bvh
from dilo_backend.data.formats.gltf import read_gltf
from dilo_backend.data.formats.gltf_animation import read_gltf_clip
from dilo_backend.data.formats.npz import read_npz, write_npz
from dilo_backend.data.formats.obj import ObjReader, write_objs
from dilo_backend.data.formats.off import read_off
from dilo_backend.data.formats.ply import read_ply
from dilo_backend.data.formats.stl import read_stl
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import InputError, reading

READERS = {".ply": read_ply, ".off": read_off, ".stl": read_stl}
SUFFIXES = (".npz", ".obj", *READERS, *GLTF_SUFFIXES)


def mesh_files(folder: Path) -> list[Path]:
    """Return the mesh files in a folder in numeric order: frame_-1, frame_2, frame_10."""
    files = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    words = {path: re.split(r"(\d+)", path.stem.lower()) for path in files if not path.is_dir()}
    numbers = {("".join(own[:at]), int(own[at])) for own in words.values() for at in range(1, len(own), 2)}
    prefixes = {prefix for prefix, _ in numbers}

    def is_sign(prefix: str) -> bool:
        """A hyphen after a name is a separator, unless other files have their number right after that name."""
        if not prefix.endswith("-") or prefix[-2:-1].isdigit() or (prefix, 0) in numbers:
            return False
        return not prefix[-2:-1].isalpha() or prefix[:-1] in prefixes

    def numeric_order(path: Path) -> tuple[list[tuple[str, int]], str, str]:
        own, pairs = words[path], []
        for at in range(1, len(own), 2):
            text, number = own[at - 1], int(own[at])
            pairs.append((text[:-1], -number) if is_sign("".join(own[:at])) else (text, number))
        return [*pairs, (own[-1], -sys.maxsize)], path.suffix.lower(), path.name

    return sorted(words, key=numeric_order)


def read_clip(path: str | Path, action: str | None = None) -> Clip:
    """Return the motion in a BVH file, a glTF file's only animation or the one called `action`, or `read_frames`."""
    path = Path(path)
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix in GLTF_SUFFIXES:
        return read_gltf_clip(path, action) or read_frames(path)
    if action is not None and path.exists():
        raise InputError(f"{path} is no glTF file, and so has no action '{action}'")
    return read_bvh(path) if suffix == ".bvh" else read_frames(path)


def read_frames(path: str | Path, objs: ObjReader | None = None) -> Clip:
    """Return the meshes in an .npz or a folder of numbered files, or one mesh file as a single frame.

    One `objs` reader for many files parses the faces that they share once.
    """
    path = Path(path)
    if path.is_dir():
        return read_sequence(mesh_files(path), str(path))
    if not path.exists():
        raise InputError(f"{path} does not exist")
    suffix = path.suffix.lower()
    if suffix == ".fbx":
        raise InputError(f"{path} is an FBX file, which needs Blender: use the batch script, or export it as glTF")
    if suffix == ".bvh":
        raise InputError(f"{path} is a skeleton's motion with no mesh, and can only be a transfer's source")
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a kind of file that DiLO reads ({', '.join(SUFFIXES)}, .bvh)")
    if suffix in GLTF_SUFFIXES:
        mesh = read_gltf(path)
        return Clip(mesh.vertices[None], mesh.faces, name=mesh.name, hints=mesh.hints)
    if suffix == ".npz":
        return read_npz(path)
    with reading(path, "a mesh"):
        vertices, faces = READERS.get(suffix, objs or ObjReader())(path)
    return Clip(vertices[None], faces, name=str(path))


def read_sequence(files: list[Path], name: str) -> Clip:
    """Return the frames of several files of one topology as one clip."""
    if not files:
        raise InputError(f"{name} holds no mesh files ({', '.join(SUFFIXES)})")
    objs, frames, names = ObjReader(), [], list[str]()
    first = read_frames(files[0], objs)
    mesh = first.frame(0)
    for number, path in enumerate(files):
        check_size(name, InputError, vertices=len(mesh.vertices), frames=len(names) + len(files) - number)
        clip = read_frames(path, objs) if number else first
        clip.check_topology(mesh)
        frames.append(clip.vertices)
        names += clip.names or [""] * len(clip.vertices)
    return replace(first, vertices=np.concatenate(frames), name=name, names=tuple(names))


def read_mesh(path: str | Path) -> Mesh:
    clip = read_frames(path)
    if len(clip.vertices) > 1:
        raise InputError(f"{path} has {len(clip.vertices)} frames, where one still mesh is needed")
    return clip.frame(0)


def check_destination(path: Path) -> None:
    """Refuse what `write_clip` could not write, before the work is done."""
    if path.suffix.lower() == ".npz":
        check_file(path)
    elif path.suffix.lower() in SUFFIXES:
        raise InputError(f"{path}: a result is written as an .npz or as a folder of meshes")
    else:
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
