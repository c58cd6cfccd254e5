"""Turn grouped meshes into what training needs: a coarse template, and every mesh aligned on it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.data.groups import Groups
from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.graph import adjacency, edge_lengths, spread_along, unique_edges
from dilo_backend.geometry.rotations import best_rotation, nearest_rotation
from dilo_backend.geometry.surface import face_areas
from dilo_backend.model.architecture import Architecture
from dilo_backend.model.template import Template
from dilo_backend.progress import track
from dilo_backend.transfer.prepare import prepare

# One mesh from each of this many groups decides where template vertices go.
SURVEYED_GROUPS = 12
# The trace of a rotation by 35 degrees. Shape does not tilt a trunk more, so such meshes came unaligned.
MIN_UPRIGHT_TRACE = 2.64
# Each round trusts what moved least in the last; by the fourth, still vertices have all the weight.
STEADYING_ROUNDS = 5


@dataclass(frozen=True)
class TrainingSet:
    """Meshes (M, V, 3) in template order, aligned by their cores, and each one's group (M,) and name, if any."""

    template: Template
    meshes: Tensor
    groups: Tensor
    names: list[str]

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1


def reduce_groups(groups: Groups, size: Architecture) -> TrainingSet:
    surveyed = np.unique(np.linspace(0, len(groups) - 1, SURVEYED_GROUPS).astype(int))
    template = coarse_template([groups.read(index).frame(0) for index in surveyed], size)
    clips = []
    names: list[str] = []
    for index in track(range(len(groups)), "Reading meshes"):
        clip = groups.read(index)
        clips.append(torch.from_numpy(clip.vertices[:, template.indices] / _size(clip.frame(0))))
        names += clip.names
    meshes = torch.cat(clips)
    labels = torch.repeat_interleave(torch.tensor([len(clip) for clip in clips]))
    if not size.parts:
        meshes = _steadied(meshes, labels, template)
        return TrainingSet(replace(template, vertices=meshes.mean(0).numpy()), meshes, labels, names)
    # Rotations are measured from the most typical mesh, which keeps them all small.
    aligned = _aligned(meshes, labels, template)
    typical = meshes[(aligned - aligned.mean(0)).square().sum((1, 2)).argmin()]
    template = replace(template, vertices=(typical - torch.from_numpy(template.core) @ typical).numpy())
    return TrainingSet(template, _aligned(meshes, labels, template), labels, names)


def coarse_template(meshes: list[Mesh], size: Architecture) -> Template:
    """Spread vertices evenly, and join those whose territories meet. Only a face shows its inside as it moves."""
    first = meshes[0]
    outer = first.used & (not size.parts)
    for mesh in meshes:
        outer[mesh.faces[prepare(mesh).triangles]] = True
    edges = unique_edges(first.faces)
    lengths = np.mean([edge_lengths(mesh.vertices, edges) / _size(mesh) for mesh in meshes], axis=0)
    graph = adjacency(edges, lengths, len(outer))
    seeds = spread_along(graph, outer, size.vertices)
    owner = dijkstra(graph, indices=seeds, min_only=True, return_predecessors=True)[2][first.faces]
    faces = owner[(owner != np.roll(owner, 1, 1)).all(1)]
    faces = faces[np.unique(np.sort(faces), axis=0, return_index=True)[1]]
    # A piece as small as an eyeball gets a seed but no triangle.
    seeds = seeds[np.isin(seeds, faces)]
    rank = np.zeros(len(outer), np.int64)
    rank[seeds] = np.arange(len(seeds))
    return Template(first.vertices[seeds] / _size(first), rank[faces], seeds, first.topology)


def _size(mesh: Mesh) -> np.float32:
    return np.sqrt(face_areas(mesh.vertices, mesh.faces).sum())


def _steadied(meshes: Tensor, groups: Tensor, template: Template) -> Tensor:
    """Align each group's meshes by what moves least, as a skull does, and then the groups as wholes."""
    even = torch.full(meshes.shape[1:2], 1 / meshes.shape[1])
    steadied = []
    for clip in meshes.split(groups.bincount().tolist()):
        weights = even
        for _ in range(STEADYING_ROUNDS):
            clip = (clip - (weights @ clip)[:, None]) @ best_rotation(clip[0], clip, weights)
            weights = normalize(1 / (clip.var(0, correction=0).sum(1) + 1e-12), 1, 0)
        turn = best_rotation(torch.from_numpy(template.vertices), clip[0], even)
        steadied.append((clip - clip[0].mean(0)) @ turn)
    return torch.cat(steadied)


def _aligned(meshes: Tensor, groups: Tensor, template: Template) -> Tensor:
    """Centre each mesh on its core, and turn that core like the template's."""
    core = torch.from_numpy(template.core)
    centred = meshes - (core @ meshes)[:, None]
    turns = best_rotation(torch.from_numpy(template.vertices), centred, core)
    # A belly tilts the best alignment of a trunk. Where all meshes came upright, a group's mean turn shows it.
    sums = torch.zeros(int(groups.max()) + 1, 3, 3).index_add_(0, groups, turns)
    tilts = nearest_rotation(turns.mean(0)).T @ sums / groups.bincount()[:, None, None]
    if torch.einsum("gii->g", tilts).min() > MIN_UPRIGHT_TRACE:
        turns = turns @ nearest_rotation(tilts)[groups].mT
    return centred @ turns
