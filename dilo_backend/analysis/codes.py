"""From meshes in template order to codes, and back."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dilo_backend.analysis.locate import in_training_order
from dilo_backend.analysis.placement import similarity
from dilo_backend.analysis.refine import Refiner
from dilo_backend.data.files import write_clip
from dilo_backend.datasets.groups import Groups
from dilo_backend.errors import InputError
from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.progress import counting
from dilo_backend.registration.fit import Fits

CHUNK = 128


class Coder:
    """Finds the codes of meshes, and the placements that lay the generator's output on them.

    To `refine` is to optimise the encoders' codes until the generator's mesh fits best, as a transfer does.
    """

    def __init__(self, model: Model, refine: bool) -> None:
        self.model, self.refiner = model, Refiner(model) if refine else None

    @torch.no_grad()
    def __call__(self, points: Tensor) -> Fits:
        """For a chunk of meshes (B, V, 3) in template order, anywhere and of any size."""
        model = self.model
        centred = points - points.mean(1, keepdim=True)
        facing = best_rotation(model.tensor(model.template.vertices), centred, model.tensor(model.template.core))
        deformation, shape = model.encode(centred @ facing)
        if self.refiner:
            joined = self.refiner(torch.cat([deformation, shape], 1), centred)
            deformation, shape = joined.split([deformation.shape[1], shape.shape[1]], 1)
        return Fits(deformation, shape, *similarity(model.generator(deformation, shape), points))

    def rows(self, groups: Groups, rows: np.ndarray) -> Fits:
        """For some meshes of a data set that has the model's topology."""
        check_topology(self.model, groups)
        chunks, fits = np.split(rows, range(CHUNK, len(rows), CHUNK)), []
        with counting("Encoding", len(chunks)) as advance:
            for chunk in chunks:
                fits.append(self(self.model.tensor(groups.take(chunk, self.model.template.indices))))
                advance()
        return Fits.joined(fits)


def check_topology(model: Model, groups: Groups) -> None:
    if not in_training_order(model, groups.mesh(0)):
        raise InputError(
            f"The meshes in {groups.folder} ({groups.vertex_count} vertices) do not have the vertices and "
            f"faces of those that the '{model.name}' model was trained on; name another with --model"
        )


def generated_points(model: Model) -> np.ndarray | None:
    """The vertices that a model generates, if it knows only its template."""
    return model.template.indices if np.array_equal(model.detail.faces, model.template.faces) else None


def swapped(source: Fits, target: Fits) -> Fits:
    """The paper's transfer: the source's deformation and facing, with the target's shape, size and place."""
    count = len(source.scale)
    return replace(
        source,
        shape=target.shape.expand(count, -1),
        scale=target.scale.expand(count),
        shift=target.shift.expand(count, -1),
    )


@torch.no_grad()
def decode(model: Model, fits: Fits) -> Tensor:
    """Whole meshes (B, V, 3), with the faces `model.detail.faces`."""
    meshes = torch.empty(len(fits.scale), len(model.detail.weights), 3)
    for chunk in torch.arange(len(meshes)).split(CHUNK):
        meshes[chunk] = model.detail(fits[chunk].vertices(model)).cpu()
    return meshes


def write_decoded(path: Path, model: Model, fits: Fits) -> None:
    write_clip(path, decode(model, fits).numpy(), model.detail.faces)
