"""Pair template vertices with surface samples, by position and normal. Lengths are for a surface of area one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, pad

from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.mixer import Mixer
from dilo_backend.model.template import Template
from dilo_backend.once import once
from dilo_backend.registration.fit import Pull
from dilo_backend.registration.prepare import Surface

# Opposite normals count as twice this distance, about a limb's width: touching limbs are told apart.
NORMAL_LENGTH = 0.03
# More samples than this for each vertex change a fit no further.
SAMPLES_PER_VERTEX = 3
# This many distances stay in the cache until their least are found.
CACHED_PAIRS = 200_000


@dataclass(frozen=True)
class Matches:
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

    def misfit(self, reach: float) -> Tensor:
        """Mean squared gap (B,). Gaps beyond `reach` count ever less, so that a prop cannot dominate."""
        return reach**2 * (self.gap / reach).square().log1p() @ self.share

    def pull(self, reach: float, grip: float) -> Pull:
        """The least-squares form of `misfit`. Sliding along the surface costs `grip` times leaving it."""
        weight = self.share / (1 + (self.gap / reach).square())
        metric = self.normal[..., :, None] * self.normal[..., None, :] + grip * torch.eye(3).to(weight)
        terms = weight[..., None, None] * torch.cat([metric, metric @ self.point[..., None]], -1)
        total = terms.new_zeros(len(terms), self.count, 3, 4)
        total.scatter_add_(1, self.vertex[..., None, None].expand_as(terms), terms)
        return Pull(total[..., :3], total[..., 3])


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
def _fans(template: Template, count: int | None, device: torch.device) -> tuple[Mixer, Mixer, Mixer]:
    """What reads two sides of the triangles around the first `count` vertices, and sums them for each."""
    each: Any = sparse.eye_array(len(template.vertices), format="csr")
    faces = template.faces[template.faces.min(1) < (count or np.inf)]
    first, second, third = (each[corners] for corners in faces.T)
    around = sparse.csr_array((first + second + third).T)[:count]
    return Mixer(second - first, device), Mixer(third - first, device), Mixer(around, device)


def match(vertices: Tensor, samples: Tensor) -> Matches:
    """Match oriented vertices (B, P, 6) and oriented samples (B, S, 6)."""
    count, sample_count = vertices.shape[1], samples.shape[1]
    own = torch.arange(count, device=vertices.device).expand(len(vertices), -1)
    rows = torch.arange(len(vertices), device=vertices.device)[:, None]
    vertex = torch.cat([own, _nearest_of_all(samples, vertices)], 1)
    partners = torch.cat([samples[rows, _nearest_of_all(vertices, samples)], samples], 1)
    share = torch.cat([torch.full((size,), 0.5 / size) for size in (count, sample_count)]).to(vertices)
    return Matches(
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
