"""Meshes and clips as NumPy archives."""

from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from blender_addon.shared.formats.versions import versioned
from blender_addon.shared.limits import check_size
from blender_addon.shared.output import replacing
from dilo_backend.data.hints import Hints
from dilo_backend.data.mesh import DEFAULT_RATE, Clip, no_landmarks
from dilo_backend.errors import InputError, reading

FORMAT_VERSION = 1


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Sizes are checked before any array is unpacked. Archives that users write need no version."""
    with reading(path, "an .npz archive"), ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
        for key, name in members.items():
            _check_shape(path, key, _shape(archive.open(name)))
        arrays = {key: npy.read_array(archive.open(name), allow_pickle=False) for key, name in members.items()}
        versioned({"format_version": np.asarray(arrays.get("format_version", FORMAT_VERSION)).item()}, FORMAT_VERSION)
    return arrays


def read_npz(path: Path) -> Clip:
    """A clip, or a single mesh as a clip of one frame."""
    return clip_from(read_arrays(path), path)


def clip_from(arrays: dict[str, np.ndarray], path: Path) -> Clip:
    if "vertices" not in arrays:
        raise InputError(f"{path} has no 'vertices' array")
    vertices = arrays["vertices"]
    frames = vertices[None] if vertices.ndim == 2 else vertices
    landmarks, names = arrays.get("landmarks", no_landmarks()), np.ravel(arrays.get("names", [])).astype(str).tolist()
    faces = arrays.get("faces", np.zeros(0))
    with reading(path, "a clip"):
        hints = Hints(str(arrays.get("facing", "")), str(arrays.get("up", "")))
        rate = float(arrays.get("rate", DEFAULT_RATE))
    return Clip(frames, faces, arrays.get("rest"), str(path), landmarks, arrays.get("mask"), tuple(names), hints, rate)


def write_npz(path: Path, **arrays: Any) -> None:
    """Not by `np.savez`, which leaves its archive open when the disk is full."""
    with replacing(path) as draft, ZipFile(draft, "w") as archive:
        for key, values in ({"format_version": FORMAT_VERSION} | arrays).items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(values), allow_pickle=False)


def _shape(member: IO[bytes]) -> tuple[int, ...]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    return read_header(member)[0]


def _check_shape(path: Path, key: str, shape: tuple[int, ...]) -> None:
    if key == "vertices" and len(shape) == 3:
        check_size(str(path), InputError, frames=shape[0], vertices=shape[1])
    elif key == "faces" and shape:
        check_size(str(path), InputError, triangles=shape[0])
    elif key in ("vertices", "rest", "mask", "landmarks") and shape:
        check_size(str(path), InputError, vertices=shape[0])
