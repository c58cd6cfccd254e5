"""Encode meshes in template order to shape and deformation codes, and decode them again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dilo_backend.analysis.locate import in_training_order
from dilo_backend.data.files import write_clip
from dilo_backend.datasets.groups import Groups
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model
from dilo_backend.progress import counting
from dilo_backend.registration.coder import Coder
from dilo_backend.registration.fit import Fits

CHUNK = 128


def encode_rows(coder: Coder, groups: Groups, rows: np.ndarray) -> Fits:
    """Return the codes and transforms of some rows of a data set that has the model's topology."""
    check_topology(coder.model, groups)
    chunks, fits = np.split(rows, range(CHUNK, len(rows), CHUNK)), []
    with counting("Encoding", len(chunks)) as advance:
        for chunk in chunks:
            fits.append(coder(coder.model.tensor(groups.take(chunk, coder.model.template.indices))))
            advance()
    return Fits.joined(fits)


def check_topology(model: Model, groups: Groups) -> None:
    if not in_training_order(model, groups.mesh(0)):
        raise InputError(
            f"The meshes in {groups.folder} ({groups.vertex_count} vertices) do not have the vertices and "
            f"faces of those that the '{model.name}' model was trained on; name another with --model"
        )


def generated_points(model: Model) -> np.ndarray | None:
    """Return the indices of the training vertices that a model generates, or None if it generates them all."""
    return model.template.indices if np.array_equal(model.detail.faces, model.template.faces) else None


def swapped(source: Fits, target: Fits) -> Fits:
    """Return the paper's transfer: the source's deformation and rotation, with the target's shape, scale and place."""
    count = len(source.scale)
    return replace(
        source,
        shape=target.shape.expand(count, -1),
        scale=target.scale.expand(count),
        shift=target.shift.expand(count, -1),
    )


@torch.no_grad()
def decode(model: Model, fits: Fits) -> Tensor:
    """Return the full-resolution meshes (B, V, 3) for codes. Their faces are `model.detail.faces`."""
    meshes = torch.empty(len(fits.scale), len(model.detail.weights), 3)
    for chunk in torch.arange(len(meshes)).split(CHUNK):
        meshes[chunk] = model.detail(fits[chunk].vertices(model)).cpu()
    return meshes


def write_decoded(path: Path, model: Model, fits: Fits) -> None:
    write_clip(path, decode(model, fits).numpy(), model.detail.faces)
