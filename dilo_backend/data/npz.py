"""Meshes and clips as NumPy archives."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from dilo_backend.data.mesh import Clip, no_landmarks
from dilo_backend.data.output import replacing
from dilo_backend.errors import InputError

FORMAT_VERSION = 1


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Archives that users write need no version."""
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file))  # type: ignore[arg-type]
    except (BadZipFile, ValueError, EOFError) as problem:
        raise InputError(f"{path} is not a readable .npz archive: {problem}") from problem
    if arrays.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer release of DiLO; upgrade to read it")
    return arrays


def read_npz(path: Path) -> Clip:
    """A clip, or a single mesh as a clip of one frame."""
    return clip_from(read_arrays(path), path)


def clip_from(arrays: dict[str, np.ndarray], path: Path) -> Clip:
    for key in ("vertices", "faces"):
        if key not in arrays:
            raise InputError(f"{path} has no '{key}' array")
    vertices = arrays["vertices"]
    frames = vertices[None] if vertices.ndim == 2 else vertices
    landmarks, names = arrays.get("landmarks", no_landmarks()), np.ravel(arrays.get("names", [])).astype(str).tolist()
    return Clip(frames, arrays["faces"], arrays.get("rest"), str(path), landmarks, arrays.get("mask"), tuple(names))


def write_npz(path: Path, **arrays: Any) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, **arrays)
