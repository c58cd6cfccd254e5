"""Train a face finder on restyled heads, and add it to their face model."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.heads.styles import Styles
from dilo_backend.datasets.heads.views import views
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Kind
from dilo_backend.model.face_finder import CELL, FINENESS, OPPOSITE, PIXELS, SIDEWAYS, SMALLNESS, FaceFinder, named
from dilo_backend.model.storage import load_model, save_model
from dilo_backend.registration.face.anatomy import Anatomy
from dilo_backend.registration.face.register import onto_average
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.records.run import Run
from dilo_backend.training.rigged.binding import Task, optimised
from dilo_backend.training.settings import changed, check_settings, without_preset

BATCH = 24
# Making an image costs more than learning from it, so each is drawn this often from among the latest.
REUSE, REMEMBERED = 4, 6000
# Not every mesh has loose eyes, or finer triangles at its lips, so these channels are blanked in this share.
BLANKED = {SMALLNESS: 0.25, FINENESS: 0.4}
# What the votes' misses in pixels and the flag count for, beside the cross-entropy of where the votes come from.
MISS_WEIGHT, FLAG_WEIGHT = 1.0, 2.0
# Lids and lips count this many times as much as the other landmarks.
EDGE_WEIGHT = 2.5


def add_face_finder(data: Path, output: Path, settings: Mapping[str, Any], resume: bool) -> None:
    """Give the face model in `output` a finder, trained on the first mesh of each identity in `data`."""
    check_settings(settings)
    config, model = changed(TrainingConfig(), without_preset(settings)), load_model(output.absolute())
    if model.kind is not Kind.FACE:
        raise InputError(f"{output} is no face model; train one first, with --preset face")
    groups, run = Groups(data), Run(output)
    if groups.topology != model.template.topology:
        raise InputError(f"The heads in {data} have other vertices or faces than those that {output} was trained on")
    with run.claimed():
        if run.binding.exists() and not resume:
            raise InputError(f"An unfinished run is in {run.folder}; add --resume, or remove that folder")
        torch.manual_seed(config.seed)
        finder, anatomy = FaceFinder().to(model.device), Anatomy(model)
        heads = groups.take(np.unique(groups.owners, return_index=True)[1], model.template.indices)
        model.finder = optimised(
            finder,
            lambda: _gradient_step(finder, batches(anatomy, heads, config.binding.clouds or BATCH)),
            Task("face finder", groups.digest, config.binding, config.seed),
            run.binding,
        )
        save_model(model, output)
        run.binding.unlink()


def batches(anatomy: Anatomy, heads: np.ndarray, size: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield images (B, 6, PIXELS, PIXELS) of heads (N, V, 3), their landmarks (B, K, 3), and which show a face (B,)."""
    rng = np.random.default_rng(torch.initial_seed())
    styles = Styles(anatomy.vertices, anatomy.faces, anatomy.skin, anatomy.landmarks)
    images = torch.zeros(REMEMBERED, 6, PIXELS, PIXELS, dtype=torch.half)
    landmarks, is_face, made, drawn = torch.zeros(REMEMBERED, len(OPPOSITE), 3), torch.zeros(REMEMBERED), 0, 0
    while True:
        drawn += size
        while made < size + drawn / REUSE:
            head = heads[rng.integers(len(heads))]
            origin, linear = onto_average(anatomy, head)
            for image, places, flag in views(styles, ((head - origin) @ linear).astype(np.float32), anatomy.kinds, rng):
                slot, made = made % REMEMBERED, made + 1
                images[slot], landmarks[slot], is_face[slot] = torch.from_numpy(image), torch.from_numpy(places), flag
        picks = torch.randint(min(made, REMEMBERED), (size,))
        seen, marks = images[picks].float(), landmarks[picks]
        seen[::2], marks[::2] = seen[::2].flip(2), marks[::2, OPPOSITE] * torch.tensor([-1, 1, 1])
        seen[::2, SIDEWAYS] *= -1
        for channel, share in BLANKED.items():
            seen[torch.rand(size) < share, channel] = 0
        yield seen, marks, is_face[picks]


def finder_losses(finder: FaceFinder, images: Tensor, landmarks: Tensor, is_face: Tensor) -> Tensor:
    """Return the weighted losses (3,) of where the votes come from, of their misses, and of the flag."""
    sighting, weights = finder(images), images.new_ones(len(OPPOSITE))
    weights[np.r_[named("eye"), named("lips")]] = EDGE_WEIGHT
    weights = is_face[:, None] * weights / weights.sum() / len(images)
    distances = torch.cdist(landmarks[..., ::2], finder.cells[None, :, ::2])
    entropy = -((-2 * (distances / CELL).square()).softmax(2) * sighting.strengths.log_softmax(2)).sum(2)
    misses = ((sighting.landmarks - landmarks).square().sum(2) + 1e-4).sqrt()
    flag = binary_cross_entropy_with_logits(sighting.is_face, is_face)
    return torch.stack([(weights * entropy).sum(), MISS_WEIGHT * (weights * misses).sum(), FLAG_WEIGHT * flag])


def _gradient_step(finder: FaceFinder, samples: Iterator[tuple[Tensor, Tensor, Tensor]]) -> Callable[[], Tensor]:
    def step() -> Tensor:
        finder.zero_grad()
        losses = finder_losses(finder, *(each.to(finder.cells.device) for each in next(samples)))
        losses.sum().backward()
        nn.utils.clip_grad_norm_(finder.parameters(), 5.0)
        return losses.detach()

    return step
