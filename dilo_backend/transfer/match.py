"""Pair template vertices with surface samples, by position and normal. Lengths are for a surface of area one."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.geometry.fields import closest
from dilo_backend.model.template import Template
from dilo_backend.transfer.fit import Pull
from dilo_backend.transfer.prepare import Surface

# Opposite normals count as twice this distance, about a limb's width: touching limbs are told apart.
NORMAL_LENGTH = 0.03
# More samples than this for each vertex change a fit no further.
SAMPLES_PER_VERTEX = 3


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


def vertex_normals(vertices: Tensor, template: Template) -> Tensor:
    faces = torch.as_tensor(template.faces, device=vertices.device)
    first, second, third = vertices[..., faces, :].unbind(-2)
    areas = torch.linalg.cross(second - first, third - first).repeat_interleave(3, -2)
    return normalize(torch.zeros_like(vertices).index_add_(-2, faces.flatten(), areas), dim=-1)


def oriented(points: Tensor, normals: Tensor) -> Tensor:
    """Points in six dimensions, where distance also counts the difference between normals."""
    return torch.cat([points, NORMAL_LENGTH * normals], -1)


def oriented_samples(surface: Surface) -> Tensor:
    return oriented(torch.from_numpy(surface.points), torch.from_numpy(surface.normals))


def oriented_vertices(vertices: Tensor, template: Template) -> Tensor:
    return oriented(vertices, vertex_normals(vertices, template))


def match(vertices: Tensor, samples: Tensor) -> Matches:
    """Match oriented vertices (B, P, 6) and oriented samples (B, S, 6)."""
    count, sample_count = vertices.shape[1], samples.shape[1]
    distances = torch.cdist(vertices, samples)
    to_sample, to_vertex = distances.min(2), distances.min(1)
    own = torch.arange(count, device=vertices.device).expand(len(vertices), -1)
    partners = torch.cat([samples.take_along_dim(to_sample.indices[..., None], 1), samples], 1)
    share = torch.cat([torch.full((size,), 0.5 / size) for size in (count, sample_count)]).to(vertices)
    return Matches(
        vertex=torch.cat([own, to_vertex.indices], 1),
        point=partners[..., :3],
        normal=partners[..., 3:] / NORMAL_LENGTH,
        gap=torch.cat([to_sample.values, to_vertex.values], 1),
        share=share,
        count=count,
    )


def nearest(queries: Tensor, among: Tensor) -> np.ndarray:
    """Each query's nearest neighbour, for sets too large for a matrix of distances."""
    return closest(queries.cpu().numpy(), among.cpu().numpy())[1]
