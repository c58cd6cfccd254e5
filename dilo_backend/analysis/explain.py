"""LIME3D: which regions of a mesh each encoder relies on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import trimesh
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from scipy.cluster.vq import kmeans, vq
from torch import Tensor

from blender_addon.shared.formats.versions import write_json
from blender_addon.shared.output import new_folder
from dilo_backend.analysis.codes import CHUNK
from dilo_backend.analysis.locate import Locator
from dilo_backend.analysis.picture import GREY, draw_meshes
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model
from dilo_backend.registration.coder import Coder

# With more of a mesh gone, the encoders see nothing like what they were trained on.
REMOVED_SHARE = 0.2
# LIME's usual kernel on the cosine distance between a mask and the whole.
KERNEL_WIDTH = 0.25
# A denser mesh is drawn with one vertex to each cell of this width in the model's space: about two pixels.
DRAWN_VERTICES, DRAWN_CELL = 30_000, 0.007
COLOURS = colormaps["coolwarm"]


@dataclass(frozen=True)
class Explanation:
    """Each vertex's region (V,), and per encoder how far its code moves when each region (R,) is removed.

    `upright` are the vertices in the model's own space.
    """

    mesh: Mesh
    upright: np.ndarray
    regions: np.ndarray
    importance: dict[str, np.ndarray]

    def colours(self, encoder: str) -> np.ndarray:
        """Return vertex colours (V, 3), from blue for no effect to red for the most important region."""
        values = self.importance[encoder]
        return COLOURS((values / max(values.max(), 1e-12)).clip(0, 1))[self.regions, :3]


@torch.no_grad()
def explain(model: Model, mesh: Mesh, region_count: int, samples: int, seed: int) -> Explanation:
    """Return the importance to each encoder of a mesh's k-means regions."""
    placed = Locator(model)(Clip(mesh.vertices[None], mesh.faces, name=mesh.name))
    fit = Coder(model, refine=False)(placed)
    points, upright = (fit.unplaced(each)[0].cpu().numpy() for each in (placed, model.tensor(mesh.vertices)))
    seen = points[: model.size.encoder_points]
    if not 2 * region_count <= min(len(seen), samples):
        raise InputError(f"{region_count} regions need twice as many samples, and of the encoders' {len(seen)} points")
    centres = kmeans(seen, region_count, seed=seed)[0]
    encoders = {"deformation": model.deformation_encoder, "shape": model.shape_encoder}
    importance = {
        name: region_importance(encoder, model.tensor(seen), vq(seen, centres)[0], samples, seed)
        for name, encoder in encoders.items()
    }
    return Explanation(mesh, upright, vq(upright, centres)[0], importance)


def region_importance(
    encoder: Callable[[Tensor], Tensor], points: Tensor, regions: np.ndarray, samples: int, seed: int
) -> np.ndarray:
    """Return each region's importance (R,), by LIME.

    It is the region's coefficient in a weighted linear regression of the code's change on random removals of regions.
    """
    rng = np.random.default_rng(seed)
    kept = rng.random((samples, regions.max() + 1)) > REMOVED_SHARE
    kept = kept[kept.any(1)]
    # A removed point becomes a copy of one that stays, which max pooling cannot tell from its absence.
    stays = kept[:, regions]
    picks = torch.from_numpy(np.where(stays, np.arange(len(points)), stays.argmax(1)[:, None]))
    whole = encoder(points[None])
    change = torch.cat([(encoder(points[chunk]) - whole).norm(dim=1) for chunk in picks.split(CHUNK)]).cpu().numpy()
    cosine = np.sqrt(kept.mean(1))
    root_weight = np.exp(-np.square((1 - cosine) / KERNEL_WIDTH) / 2)
    removed = np.c_[~kept, np.ones(len(kept))]
    return np.linalg.lstsq(removed * root_weight[:, None], change * root_weight, rcond=None)[0][:-1]


def write_explanation(folder: Path, explanation: Explanation) -> None:
    """Write a coloured mesh for each encoder, a picture of both, and the numbers."""
    mesh = explanation.mesh
    figure = Figure((10, 4.5), layout="constrained")
    panels = figure.subplots(1, 3)
    draw_explanation(list(panels), explanation)
    figure.colorbar(ScalarMappable(cmap=COLOURS), ax=panels, shrink=0.6, label="Importance, of the greatest")
    with new_folder(folder) as draft:
        for encoder in explanation.importance:
            colours = (255 * explanation.colours(encoder)).astype(np.uint8)
            surface = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colours, process=False)
            coloured = surface if len(mesh.faces) else trimesh.PointCloud(mesh.vertices, colours)
            coloured.export(draft / f"{encoder}.ply")
        figure.savefig(draft / "explanation.png", dpi=120)
        numbers = {"regions": explanation.regions} | explanation.importance
        write_json(draft / "importance.json", {key: values.tolist() for key, values in numbers.items()})


def draw_explanation(panels: list[Axes], explanation: Explanation) -> None:
    colours = [GREY, *map(explanation.colours, explanation.importance)]
    vertices, faces = explanation.upright, explanation.mesh.faces
    if len(vertices) > DRAWN_VERTICES:
        _, kept, cell = np.unique(np.round(vertices / DRAWN_CELL), True, True, axis=0)
        vertices, faces, colours = vertices[kept], cell.ravel()[faces], [GREY, *(each[kept] for each in colours[1:])]
        faces = faces[(faces != np.roll(faces, 1, 1)).all(1)]
    draw_meshes(panels, [vertices] * len(panels), faces, colours)
    for panel, title in zip(panels, ["Mesh", "Deformation encoder", "Shape encoder"], strict=True):
        panel.set_title(title)
