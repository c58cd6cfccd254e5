"""ICP correspondences of template vertices and surface samples, by position and normal, on a surface of area one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, pad

from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.geometry.surface import corner_matrix
from dilo_backend.model.prior import PriorWeights
from dilo_backend.model.template import Template
from dilo_backend.once import once
from dilo_backend.registration.fit import DataTerm
from dilo_backend.registration.prepare import Surface

# Opposite normals count as twice this distance, about a limb's width: touching limbs are told apart.
NORMAL_LENGTH = 0.03
# More samples than this for each vertex change a fit no further.
SAMPLES_PER_VERTEX = 3
# This many distances stay in the cache until their least are found.
CACHED_PAIRS = 200_000


@dataclass(frozen=True)
class Schedule:
    """A round of ICP: its steps, the template vertices that it uses, and its `Correspondences.data_term` and prior."""

    steps: int
    points: int
    scale: float
    sliding: float
    prior: PriorWeights


@dataclass(frozen=True)
class Correspondences:
    """Nearest neighbours both ways between P template vertices and S samples, as B rows of P + S pairs."""

    vertex: Tensor
    point: Tensor
    normal: Tensor
    gap: Tensor
    share: Tensor
    count: int

    @property
    def mean_gap(self) -> Tensor:
        return self.gap @ self.share

    def misfit(self, scale: float) -> Tensor:
        """Return the mean squared gap (B,) under a Cauchy loss of this `scale`, so that a prop cannot dominate."""
        return scale**2 * (self.gap / scale).square().log1p() @ self.share

    def data_term(self, scale: float, sliding: float) -> DataTerm:
        """Return `misfit` as point-to-plane least squares, where a move along the surface counts by `sliding`."""
        weight = self.share / (1 + (self.gap / scale).square())
        metric = self.normal[..., :, None] * self.normal[..., None, :] + sliding * torch.eye(3).to(weight)
        terms = weight[..., None, None] * torch.cat([metric, metric @ self.point[..., None]], -1)
        total = terms.new_zeros(len(terms), self.count, 3, 4)
        total.scatter_add_(1, self.vertex[..., None, None].expand_as(terms), terms)
        return DataTerm(total[..., :3], total[..., 3])


def oriented(points: Tensor, normals: Tensor) -> Tensor:
    """Points in six dimensions, where distance also counts the difference between normals."""
    return torch.cat([points, NORMAL_LENGTH * normals], -1)


def oriented_samples(surface: Surface) -> Tensor:
    return oriented(torch.from_numpy(surface.points), torch.from_numpy(surface.normals))


def oriented_vertices(vertices: Tensor, template: Template, count: int | None = None) -> Tensor:
    """The template's vertices (..., V, 3), or the first `count` of them, with their normals."""
    one_side, other_side, around = _fans(template, count, vertices.device)
    batch = vertices.reshape(-1, *vertices.shape[-2:])
    normals = around(torch.linalg.cross(one_side(batch), other_side(batch))).contiguous()
    return oriented(vertices[..., :count, :], normalize(normals, dim=-1).view(*vertices.shape[:-2], -1, 3))


@once
def _fans(
    template: Template, count: int | None, device: torch.device
) -> tuple[SparseProduct, SparseProduct, SparseProduct]:
    """What reads two sides of the triangles around the first `count` vertices, and sums them for each."""
    each: Any = sparse.eye_array(len(template.vertices), format="csr")
    faces = template.faces[template.faces.min(1) < (count or np.inf)]
    first, second, third = (each[corners] for corners in faces.T)
    around = sparse.csr_array((first + second + third).T)[:count]
    return SparseProduct(second - first, device), SparseProduct(third - first, device), SparseProduct(around, device)


def correspondences(vertices: Tensor, samples: Tensor) -> Correspondences:
    """Return the nearest neighbours both ways between oriented vertices (B, P, 6) and the first samples of (S, 6)."""
    samples = samples[: SAMPLES_PER_VERTEX * vertices.shape[1]].expand(len(vertices), -1, -1)
    count, sample_count = vertices.shape[1], samples.shape[1]
    own = torch.arange(count, device=vertices.device).expand(len(vertices), -1)
    rows = torch.arange(len(vertices), device=vertices.device)[:, None]
    vertex = torch.cat([own, _nearest_of_all(samples, vertices)], 1)
    partners = torch.cat([samples[rows, _nearest_of_all(vertices, samples)], samples], 1)
    share = torch.cat([torch.full((size,), 0.5 / size) for size in (count, sample_count)]).to(vertices)
    return Correspondences(
        vertex=vertex,
        point=partners[..., :3],
        normal=partners[..., 3:] / NORMAL_LENGTH,
        gap=(vertices[rows, vertex] - partners).norm(dim=2),
        share=share,
        count=count,
    )


def _nearest_of_all(queries: Tensor, among: Tensor) -> Tensor:
    """For queries (B, P, C), the nearest (B, P) of `among` (B, S, C), by comparing all pairs."""
    if not queries.is_cpu:
        return torch.cdist(queries, among).argmin(2)
    keys = torch.cat([-2 * among.mT, among.square().sum(2)[:, None]], 1)
    # NumPy's argmin is vectorised, and several times faster than PyTorch's.
    found = [
        (block @ own_keys).numpy().argmin(1)
        for own, own_keys in zip(pad(queries, (0, 1), value=1.0), keys, strict=True)
        for block in own.split(CACHED_PAIRS // among.shape[1])
    ]
    return torch.from_numpy(np.concatenate(found)).view(len(queries), -1)


def nearest(queries: Tensor, among: Tensor) -> np.ndarray:
    """Each query's nearest neighbour, for sets too large for a matrix of distances."""
    return closest(queries.cpu().numpy(), among.cpu().numpy())[1]


def points_under(template: Template, points: Tensor, surface: Surface) -> sparse.csr_array:
    """What reads, from any pose of a mesh, the places under a template that lies at `points` (V, 3) on it."""
    under, mesh = nearest(oriented_vertices(points, template), oriented_samples(surface)), surface.mesh
    return corner_matrix(mesh.faces[surface.triangles[under]], surface.barycentric[under], len(mesh.vertices))
