"""Encode whatever a user names: a mesh, a clip, a folder of them, a data set, or a file of codes."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dilo_backend.analysis.codes import CHUNK, decode, encode_rows, generated_points, swapped
from dilo_backend.analysis.encoded import Encoded, holds_codes, read_codes
from dilo_backend.analysis.locate import Locator, in_training_order
from dilo_backend.analysis.residual import with_residual
from dilo_backend.data.files import mesh_files, read_frames, read_mesh
from dilo_backend.data.formats.obj import ObjReader
from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.layout import deformation_name, frame_names, is_data_set
from dilo_backend.datasets.split import some
from dilo_backend.errors import InputError
from dilo_backend.progress import counting
from dilo_backend.registration.coder import Coder
from dilo_backend.registration.fit import Fits


def encode_path(coder: Coder, path: Path, limit: int | None = None) -> Encoded:
    """Return the codes of the meshes at a path; of a data set, of at most `limit` meshes."""
    if holds_codes(path):
        return read_codes(path, coder.model)
    if is_data_set(path):
        groups = Groups(path)
        rows = some(np.arange(len(groups.owners)), limit or len(groups.owners))
        return Encoded(
            encode_rows(coder, groups, rows), np.array(groups.identities)[groups.owners[rows]], groups.names[rows]
        )
    files, identity = (mesh_files(path), path.resolve().name) if path.is_dir() else ([path], path.resolve().parent.name)
    if not files:
        raise InputError(f"{path} holds no mesh files")
    objs, locate, points, names = ObjReader(), Locator(coder.model), [], []
    with counting("Reading meshes", len(files)) as advance:
        for file in files:
            clip = read_frames(file, objs)
            points.append(locate(clip))
            names += frame_names(clip, deformation_name(identity, file.stem))
            advance()
    fits = Fits.joined([coder(chunk) for chunk in torch.cat(points).split(CHUNK)])
    return Encoded(fits, np.array([identity] * len(names)), np.array(names))


def encode_one(coder: Coder, path: Path) -> Fits:
    fits = encode_path(coder, path, limit=2).fits
    if len(fits.scale) > 1:
        raise InputError(f"{path} holds several meshes, where one is needed")
    return fits


def onto(coder: Coder, sources: Fits, path: Path) -> Tensor:
    """Return the target at `path` in each source's deformation (B, V, 3).

    A target of the model's topology keeps its residual.
    """
    model, target = coder.model, encode_one(coder, path)
    if holds_codes(path) or not in_training_order(model, mesh := read_mesh(path)):
        return decode(model, swapped(sources, target))
    points = generated_points(model)
    return with_residual(model, sources, target, (mesh.vertices if points is None else mesh.vertices[points])[None])
