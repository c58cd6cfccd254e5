"""UMAP plots of both codes. Well disentangled, shape codes gather by identity and deformation codes do not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from blender_addon.shared.output import replacing
from dilo_backend.analysis.encoded import Encoded
from dilo_backend.analysis.extra import needs_analysis_extra
from dilo_backend.errors import InputError

MIN_MESHES = 5
# With UMAP's usual 15, the copies of one pose in other identities would fill a neighbourhood and form an island.
NEIGHBOURS = 30
LEGEND_ENTRIES = 20


def embedding(codes: np.ndarray, seed: int) -> np.ndarray:
    """Return the UMAP embedding (N, 2) of codes (N, C)."""
    if len(codes) < MIN_MESHES:
        raise InputError(f"A plot needs at least {MIN_MESHES} meshes, not {len(codes)}")
    with needs_analysis_extra():
        from umap import UMAP

    # The spectral start fails on islands, which well separated identities are.
    return UMAP(
        min(NEIGHBOURS, len(codes) - 1),
        min_dist=0.5,
        init="pca",
        random_state=seed,
        n_jobs=1,
        compatibility_layout=True,
    ).fit_transform(codes)


def draw_embeddings(panels: Sequence[Axes], encoded: Encoded, labels: np.ndarray, seed: int) -> None:
    """Plot shape codes on one panel and deformation codes on the other, coloured by `labels` (N,)."""
    classes = list(dict.fromkeys(labels))
    few = len(classes) <= LEGEND_ENTRIES
    palette = colormaps["tab20"](range(len(classes))) if few else colormaps["turbo"](np.linspace(0, 1, len(classes)))
    # Shuffled, so that no class hides the others.
    order = np.random.default_rng(seed).permutation(len(labels))
    colours = palette[[classes.index(label) for label in labels[order]]]
    codes = {"Shape codes": encoded.fits.shape, "Deformation codes": encoded.fits.deformation}
    for panel, (title, values) in zip(panels, codes.items(), strict=True):
        x, y = embedding(values.cpu().numpy(), seed)[order].T
        panel.scatter(x, y, np.clip(8000 / len(x), 4, 30), colours, linewidths=0)
        panel.set(title=title, xticks=[], yticks=[])
    if few:
        marks = [panels[-1].scatter([], [], 20, [colour]) for colour in palette]
        panels[-1].legend(marks, classes, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="x-small")


def write_embeddings(path: Path, encoded: Encoded, labels: np.ndarray, seed: int) -> None:
    figure = Figure((10, 4.6), layout="constrained")
    draw_embeddings(list(figure.subplots(1, 2)), encoded, labels, seed)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=120)
