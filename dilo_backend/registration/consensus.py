"""One pose cannot tell a bent back from a hunched build. A source without a rest pose shows its build in all."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from torch import Tensor

from dilo_backend.geometry.surface import corner_matrix
from dilo_backend.model.dilo import Model
from dilo_backend.model.prior import Caution
from dilo_backend.model.template import Template
from dilo_backend.registration.fit import Fits, fit_ordered, improve, pull_to
from dilo_backend.registration.match import nearest, oriented_samples, oriented_vertices
from dilo_backend.registration.prepare import Surface

STEPS = 3


def shaped_by_all(
    model: Model, fit: Fits, points: Tensor, own: Surface, poses: list[Surface], caution: Caution
) -> Fits:
    """Refit the pose of a template that lies at `points` (V, 3) on `own`, with the mean shape of all the poses."""
    reader = points_under(model.template, points, own)
    ordered = model.tensor(np.stack([pose.normalised(reader @ pose.mesh.vertices) for pose in poses]))
    fit = replace(fit, shape=fit_ordered(model, ordered, STEPS).shape.mean(0, keepdim=True))
    for _ in range(STEPS):
        fit = improve(model, fit, pull_to(points[None]), caution, hold_shape=True)
    return fit


def points_under(template: Template, points: Tensor, surface: Surface) -> sparse.csr_array:
    """What reads, from any pose of a mesh, the places under a template that lies at `points` (V, 3) on it."""
    under, mesh = nearest(oriented_vertices(points, template), oriented_samples(surface)), surface.mesh
    return corner_matrix(mesh.faces[surface.triangles[under]], surface.barycentric[under], len(mesh.vertices))
