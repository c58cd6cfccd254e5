"""Turn grouped meshes into what training needs: a coarse template, and every mesh aligned on it."""

from dataclasses import dataclass, replace
from tempfile import TemporaryFile

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import normalize

from blender_addon.shared.output import writing
from dilo_backend.data.mesh import Mesh
from dilo_backend.data.thin import thinned
from dilo_backend.datasets.cache import cache_folder
from dilo_backend.datasets.groups import Groups
from dilo_backend.errors import InputError
from dilo_backend.geometry.rotations import best_rotation, nearest_rotation
from dilo_backend.geometry.surface import area_vectors
from dilo_backend.model.architecture import Architecture
from dilo_backend.model.template import Template
from dilo_backend.registration.prepare import prepare
from dilo_backend.training.start.up import axis_name, standing_turn

# One mesh from each of this many groups decides where template vertices go.
SURVEYED_GROUPS = 12
# Fewer local frames cannot be split into parts and joints.
MIN_NODES = 8
# The trace of a rotation by 35 degrees. Shape does not tilt a trunk more, so such meshes came unaligned.
MIN_UPRIGHT_TRACE = 2.64
# Each round trusts what moved least in the last; by the fourth, still vertices have all the weight.
STEADYING_ROUNDS = 5
# No pose changes a mesh's size by this factor, so meshes that differ so much came in different units.
SAME_UNITS = 1.15
# Meshes at a time, which keeps temporary arrays small beside the set.
CHUNK = 256


@dataclass(frozen=True)
class TrainingSet:
    """Meshes (M, V, 3) in template order, aligned by their cores, and each one's group (M,) and name, if any."""

    template: Template
    meshes: Tensor
    groups: Tensor
    names: list[str]
    up: str

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    def to(self, device: torch.device) -> "TrainingSet":
        return replace(self, meshes=self.meshes.to(device), groups=self.groups.to(device))


def reduce_groups(groups: Groups, size: Architecture, rows: np.ndarray | None = None, up: str = "z") -> TrainingSet:
    """Reduce all meshes, or the given rows. The result is memory-mapped too."""
    rows = np.arange(len(groups.owners)) if rows is None else rows
    members = groups.by_identity(rows)
    surveyed = np.array(
        [members[at][0] for at in np.unique(np.linspace(0, len(members) - 1, SURVEYED_GROUPS, dtype=int))]
    )
    template = coarse_template(groups, surveyed, size)
    if template.coarse_nodes.stop < MIN_NODES:
        raise InputError(f"The meshes in {groups.folder} are too coarse to train on; subdivide them")
    if groups.are_clouds:
        template = replace(template, faces=_wound_outwards(template, groups.mesh(surveyed[0])))
    labels = torch.repeat_interleave(torch.tensor([len(each) for each in members]))
    meshes = _gathered(groups, rows, np.concatenate([_units(groups.sizes[each]) for each in members]), template)
    core = torch.from_numpy(template.core)

    # Rotations are measured from the most typical mesh, which keeps them all small.
    typical = 0 if size.blends else _most_typical(meshes, _turns(meshes, labels, template))
    template = replace(template, vertices=meshes[typical].numpy().copy())
    standing = standing_turn(up, groups.mesh(rows[typical]), _turns(meshes, labels, template))
    vertices = meshes[typical] @ standing
    template = replace(template, vertices=(vertices - core @ vertices).numpy())
    if size.blends:
        for clip in meshes.split(labels.bincount().tolist()):
            clip.copy_(_steadied(clip, template))
        template = replace(template, vertices=meshes.mean(0).numpy())
    else:
        for chunk, turns in zip(meshes.split(CHUNK), _turns(meshes, labels, template).split(CHUNK), strict=True):
            chunk.copy_(chunk @ turns)
    return TrainingSet(template, meshes, labels, groups.names[rows].tolist(), axis_name(standing))


def coarse_template(groups: Groups, rows: np.ndarray, size: Architecture) -> Template:
    """Spread vertices evenly over the outside. A face shows its inside too, and the paper's networks take all."""
    meshes = [groups.mesh(row) for row in rows]
    poses = np.stack([mesh.vertices for mesh in meshes]) / groups.sizes[rows, None, None]
    # glTF splits vertices along seams and creases, which would cut the template into islands.
    _, kept, same = np.unique(np.hstack(list(poses)), axis=0, return_index=True, return_inverse=True)
    faces = kept[same.ravel()][groups.faces]
    eligible = np.zeros(groups.vertex_count, bool)
    for mesh in meshes:
        eligible[faces[prepare(mesh).triangles] if size.skins else faces] = True
    seeds, joined = thinned(poses, faces, eligible, size.vertices)
    return Template(poses[0, seeds], joined, seeds, groups.topology)


def _wound_outwards(template: Template, mesh: Mesh) -> np.ndarray:
    """The template's faces, each turned to agree with the outside of the mesh nearest to it."""
    surface, faces = prepare(mesh), template.faces
    vertices = surface.normalised(mesh.vertices[template.indices])
    outwards = surface.normals[KDTree(surface.points).query(vertices)[1]][faces].sum(1)
    return np.where((area_vectors(vertices, faces) * outwards).sum(1, keepdims=True) < 0, faces[:, ::-1], faces)


def _units(sizes: np.ndarray) -> np.ndarray:
    """What to divide each of an identity's meshes by: the first one's size, unless they came in mixed units."""
    return np.full_like(sizes, sizes[0]) if sizes.max() < SAME_UNITS * sizes.min() else sizes


def _gathered(groups: Groups, rows: np.ndarray, units: np.ndarray, template: Template) -> Tensor:
    """The meshes' template vertices, scaled and centred on their cores, in a file that goes with the process."""
    # Written, and only then mapped: on a full disk, filling a map kills the process.
    with writing(cache_folder()), TemporaryFile(dir=cache_folder()) as file:
        for chunk in (slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK)):
            points = groups.take(rows[chunk], template.indices) / units[chunk, None, None]
            file.write((points - (template.core @ points)[:, None]).astype(np.float32).tobytes())
        file.flush()
        return torch.from_numpy(np.memmap(file, np.float32, "r+", shape=(len(rows), *template.vertices.shape)))


def _most_typical(meshes: Tensor, turns: Tensor) -> int:
    chunks = list(zip(meshes.split(CHUNK), turns.split(CHUNK), strict=True))
    mean = sum((chunk @ turn).sum(0) for chunk, turn in chunks) / len(meshes)
    return int(torch.cat([(chunk @ turn - mean).square().sum((1, 2)) for chunk, turn in chunks]).argmin())


def _steadied(clip: Tensor, template: Template) -> Tensor:
    """Align a group's meshes by what moves least, as a skull does, and then the group as a whole."""
    weights = even = torch.full(clip.shape[1:2], 1 / clip.shape[1])
    for _ in range(STEADYING_ROUNDS):
        clip = (clip - (weights @ clip)[:, None]) @ best_rotation(clip[0], clip, weights)
        weights = normalize(1 / (clip.var(0, correction=0).sum(1) + 1e-12), 1, 0)
    return (clip - clip[0].mean(0)) @ best_rotation(torch.from_numpy(template.vertices), clip[0], even)


def _turns(meshes: Tensor, groups: Tensor, template: Template) -> Tensor:
    """How each mesh's core is turned (M, 3, 3) from the template's."""
    vertices, core = torch.from_numpy(template.vertices), torch.from_numpy(template.core)
    turns = torch.cat([best_rotation(vertices, chunk, core) for chunk in meshes.split(CHUNK)])
    # A belly tilts the best alignment of a trunk. Where all meshes came upright, a group's mean turn shows it.
    sums = torch.zeros(int(groups.max()) + 1, 3, 3).index_add_(0, groups, turns)
    tilts = nearest_rotation(turns.mean(0)).T @ sums / groups.bincount()[:, None, None]
    if torch.einsum("gii->g", tilts).min() > MIN_UPRIGHT_TRACE:
        turns = turns @ nearest_rotation(tilts)[groups].mT
    return turns
