"""Generated heads that the face model has not seen, and how much of an eye shows."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import trimesh
from scipy.spatial import KDTree

from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.graph import joined_pieces, unique_edges
from dilo_backend.geometry.surface import closest_weights, vertex_areas
from scripts.backend import in_backend

# The shipped model's training set has seed 0.
SEED = 5
RAYS = 60


@dataclass(frozen=True)
class Person:
    """A head (V, 3), and what each named action truly adds to it."""

    vertices: np.ndarray
    faces: np.ndarray
    actions: dict[str, np.ndarray]

    @property
    def mesh(self) -> Mesh:
        return Mesh(self.vertices, self.faces, "head")

    @property
    def pieces(self) -> np.ndarray:
        edges = unique_edges(self.faces)
        return joined_pieces(edges, len(self.vertices))

    @property
    def skin(self) -> np.ndarray:
        return self.pieces == np.bincount(self.pieces).argmax()

    def eyeball(self, side: str) -> np.ndarray:
        moves = lengths(self.actions[f"eyeLookIn{side}"]) * ~self.skin
        return np.isin(self.pieces, self.pieces[moves > moves.max() / 2])

    def clip(self, names: list[str]) -> Clip:
        frames = self.vertices + np.stack([self.actions[name] for name in names])
        return Clip(frames, self.faces, self.vertices, "source", names=tuple(names))

    def subdivided(self) -> "Person":
        """With four times the triangles, and the vertices shuffled."""
        fine, faces, more = trimesh.remesh.subdivide(self.vertices, self.faces, vertex_attributes=self.actions)
        order = np.random.default_rng(0).permutation(len(fine))
        actions = {name: action[order].astype(np.float32) for name, action in more.items()}
        return Person(fine[order].astype(np.float32), np.argsort(order)[faces], actions)

    def only(self, kept: np.ndarray) -> "Person":
        own, corners = np.unique(self.faces[kept[self.faces].all(1)], return_inverse=True)
        return Person(
            self.vertices[own], corners.reshape(-1, 3), {name: each[own] for name, each in self.actions.items()}
        )

    def transformed(self, linear: np.ndarray, shift: float = 0) -> "Person":
        actions = {name: (action @ linear).astype(np.float32) for name, action in self.actions.items()}
        return replace(self, vertices=(self.vertices @ linear + shift).astype(np.float32), actions=actions)

    def error(self, name: str, vertices: np.ndarray) -> float:
        """The mean miss over the mean true move, by area: doing nothing scores one."""
        areas = vertex_areas(self.vertices, self.faces)
        return float(
            areas @ lengths(vertices - self.vertices - self.actions[name]) / (areas @ lengths(self.actions[name]))
        )

    def eye_showing(self, side: str, vertices: np.ndarray) -> float:
        """The area of an eyeball that is seen from the front, as a share of the square around it."""
        ball = self.eyeball(side)
        low, high = vertices[ball].min(0), vertices[ball].max(0)
        rays = np.stack(np.meshgrid(*(np.linspace(low[axis], high[axis], RAYS) for axis in (0, 2))), -1).reshape(-1, 2)
        eye, skin = (_depths(vertices[self.faces[part[self.faces[:, 0]]]], rays) for part in (ball, self.skin))
        return float((eye < skin).mean())


@cache
def _heads() -> Any:
    from dilo_backend.datasets.heads.head import Heads  # Needs PyTorch, which Blender's environment lacks.

    return Heads()


@cache
@in_backend
def person(index: int) -> Person:
    head = _heads().random(np.random.default_rng([SEED, index]))
    actions = dict(zip(head.names, head.actions.astype(np.float32), strict=True))
    return Person(head.vertices.astype(np.float32), head.faces, actions)


def _depths(triangles: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The Y at which each ray along it, given by its X and Z, first meets one of the triangles (F, 3, 3)."""
    flat = np.pad(triangles[..., ::2], ((0, 0), (0, 0), (0, 1))).astype(np.float64)
    points, centres = np.pad(rays, ((0, 0), (0, 1))), flat.mean(1)
    hits = KDTree(points).query_ball_point(centres, lengths(flat - centres[:, None]).max(1))
    triangle, ray = (
        np.repeat(np.arange(len(flat)), [len(each) for each in hits]),
        np.concatenate(list(hits)).astype(int),
    )
    weights = closest_weights(points[ray], flat[triangle])
    inside = lengths(np.einsum("pk,pkc->pc", weights, flat[triangle]) - points[ray]) < 1e-9
    depths = np.full(len(rays), np.inf)
    np.minimum.at(depths, ray[inside], (weights * triangles[triangle, :, 1]).sum(1)[inside])
    return depths
