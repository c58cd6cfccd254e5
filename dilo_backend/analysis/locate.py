"""Resample meshes and point clouds at the vertices of a model's template."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from blender_addon.shared.schedule import survey_frames
from dilo_backend.data.cloud import surface_through
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.split import some
from dilo_backend.errors import InputError
from dilo_backend.geometry.fields import mixed
from dilo_backend.geometry.graph import edge_lengths
from dilo_backend.model.dilo import Model
from dilo_backend.model.template import Template
from dilo_backend.progress import track
from dilo_backend.registration.icp import points_under
from dilo_backend.registration.meshes import registration_of

# No pose or build makes the template's edges this much longer, beside the whole. Another vertex order does.
MAX_EDGE_GROWTH = 1.6
# A centimetre apart on a person. More of a scan would only be slower to join into a surface.
CLOUD_POINTS = 20_000


class Locator:
    """Registers the template once for each topology, and once for each scan, whose points do not correspond."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._readers: dict[str, sparse.csr_array] = {}

    @torch.no_grad()
    def __call__(self, clip: Clip) -> Tensor:
        """Return the points (T, V, 3) of each frame that correspond to the template's vertices."""
        if in_training_order(self.model, clip.frame(0)):
            points = clip.vertices[:, self.model.template.indices]
        elif len(clip.faces):
            points = self._on_mesh(clip)
        else:
            scans = list(clip.vertices)
            shown = track(scans, f"Fitting {clip.name}") if len(scans) > 1 else scans
            points = np.concatenate([self._on_mesh(_with_surface(scan, clip.name)) for scan in shown])
        if not np.ptp(points, axis=1).any(1).all():
            raise InputError(f"{clip.name} has no size: all its vertices are in one place")
        return self.model.tensor(points)

    def _on_mesh(self, clip: Clip) -> np.ndarray:
        topology, template = clip.frame(0).topology, self.model.template
        # Triangle soups of one size have equal faces, whatever their order.
        if (known := self._readers.get(topology)) is None or not _holds_together(template, known @ clip.vertices[0]):
            survey = replace(clip, vertices=clip.vertices[survey_frames(len(clip.vertices))], names=())
            registration = registration_of(self.model, survey.poses())
            self._readers[topology] = points_under(template, registration.points, registration.surface)
        return mixed(self._readers[topology], clip.vertices)


def in_training_order(model: Model, mesh: Mesh) -> bool:
    """Return whether a mesh has the vertex order of the model's training set, by its faces or its edge lengths."""
    template = model.template
    if mesh.topology == template.topology:
        return True
    as_many = len(mesh.vertices) == int(template.topology.partition("-")[0])
    return as_many and _holds_together(template, mesh.vertices[template.indices])


def _holds_together(template: Template, points: np.ndarray) -> bool:
    """Return whether the template's edges, laid between the points (V, 3), are about as short as its own."""
    own, usual = (
        edge_lengths(each, template.edges).mean() / (np.linalg.norm(each.std(0)) + 1e-30)
        for each in (points, template.vertices)
    )
    return bool(own < MAX_EDGE_GROWTH * usual)


def _with_surface(scan: np.ndarray, name: str) -> Clip:
    points = scan[None, some(np.arange(len(scan)), CLOUD_POINTS)]
    return Clip(points, surface_through(points, name), name=name)
