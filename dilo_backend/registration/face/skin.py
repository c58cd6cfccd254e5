"""Fit the face model to samples of skin."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from dilo_backend.geometry.fields import closest, ramp
from dilo_backend.geometry.surface import point_normals
from dilo_backend.model.prior import PriorWeights
from dilo_backend.registration.face.anatomy import Anatomy
from dilo_backend.registration.face.find import relief
from dilo_backend.registration.fit import DataTerm, Fits, improve, point_term
from dilo_backend.registration.icp import Correspondences
from dilo_backend.registration.nonrigid import smooth_solution


@dataclass(frozen=True)
class Round:
    """How many template vertices are fitted, how often, and how closely. Opposite normals count `twist` twice."""

    steps: int
    points: int | None
    scale: float
    twist: float
    prior: PriorWeights


COARSE = Round(steps=4, points=1200, scale=8, twist=8, prior=PriorWeights(0.05, 0.05))
CLOSER = Round(steps=6, points=2400, scale=4, twist=6, prior=PriorWeights(0.02, 0.01))
FINE = Round(steps=8, points=None, scale=2.5, twist=3, prior=PriorWeights(0.005, 0.002))
SLIDING = 0.1
# The lips end between these distances from where they meet.
LIPS = (25.0, 10.0)
# The template's resistance to uneven displacement, in each round of laying it on the skin.
STIFFNESS = (6.0, 3.0, 1.5, 0.7)


class Pins(NamedTuple):
    """Template `vertices` (L,) that are drawn to `goals` (L, 3), with `weights` (L,) beside one for all of the skin."""

    vertices: np.ndarray
    goals: np.ndarray
    weights: np.ndarray


class Skin:
    """Samples in a face's space, which draw the template to themselves.

    A mesh may lack the back of its head and have shoulders, so pairs far beyond a round's scale are dropped.
    """

    def __init__(self, anatomy: Anatomy, points: np.ndarray, normals: np.ndarray, pins: Pins | None = None) -> None:
        near = (np.abs(points - anatomy.vertices.mean(0)) < np.ptp(anatomy.vertices, axis=0) * 0.8).all(1)
        near[0] = True  # A start that has drifted off the mesh still gets a cost.
        self.anatomy, self.points, self.normals = anatomy, points[near], normals[near]
        self.pins = pins

    def fitted(self, fit: Fits, stage: Round) -> tuple[Fits, float]:
        """The fit after a round's steps, and the mean gap on the face."""
        model, tree = self.anatomy.model, self._tree(stage)
        for _ in range(stage.steps):
            fit = improve(model, fit, self._data_term(fit.vertices(model)[0], tree, stage)[0], stage.prior)
        return fit, self._data_term(fit.vertices(model)[0], tree, stage)[1]

    def relief(self, fit: Fits) -> float:
        """How much of the fitted face's relief the skin under it has."""
        anatomy, vertices = self.anatomy, fit.vertices(self.anatomy.model)[0].cpu().numpy()
        places, normals = vertices[anatomy.features], point_normals(vertices, anatomy.faces)[anatomy.features]
        found = self.normals[closest(places, self.points)[1]]
        return float(relief(*(torch.from_numpy(each).float() for each in (places, normals, found))))

    def is_behind(self, fit: Fits) -> bool:
        """Whether the fitted face looks into the head, as it does when left and right are mixed up."""
        places = fit.vertices(self.anatomy.model)[0].cpu().numpy()[self.anatomy.features]
        return bool(self.normals[closest(places, self.points)[1], 1].mean() > 0)

    def with_mouth_at(self, fit: Fits, height: float) -> Fits:
        """The fit with its lips raised by `height`, as a start from which they may find the skin's own."""
        anatomy, vertices = self.anatomy, fit.vertices(self.anatomy.model)
        raised = height * ramp(closest(anatomy.vertices, anatomy.lips.edges[0])[0], *LIPS)
        goals = vertices + anatomy.model.tensor(raised[:, None] * (0, 0, 1))
        return improve(anatomy.model, fit, point_term(goals), FINE.prior)

    def snapped(self, vertices: Tensor) -> np.ndarray:
        tree, moved = self._tree(FINE), vertices
        for stiffness in STIFFNESS:
            term = self._data_term(moved, tree, FINE)[0]
            # Eyeballs and teeth are pulled by nothing, and stay where they are.
            hold = 1e-8 * torch.eye(3).to(vertices)
            term = DataTerm(term.stiffness + hold, term.force + vertices @ hold)
            moved = smooth_solution(vertices, self.anatomy.model.template.edges, term, stiffness)
        return moved.cpu().numpy()

    def _tree(self, stage: Round) -> KDTree:
        return KDTree(np.hstack([self.points, stage.twist * self.normals]))

    def _data_term(self, vertices: Tensor, tree: KDTree, stage: Round) -> tuple[DataTerm, float]:
        anatomy, placed = self.anatomy, vertices.cpu().numpy()
        own = np.hstack([placed, stage.twist * point_normals(placed, anatomy.faces)])[: stage.points]
        seen, skin = (np.flatnonzero(each[: len(own)]) for each in (anatomy.visible, anatomy.skin))
        far = 4 * stage.scale
        to_sample, sample = tree.query(own[seen], distance_upper_bound=far, workers=-1)
        to_vertex, found = KDTree(own[skin]).query(tree.data[: 2 * len(own)], distance_upper_bound=far, workers=-1)
        vertex = np.concatenate([seen, skin[found % len(skin)]])
        sample, gap = (
            np.concatenate([sample % tree.n, np.arange(np.size(to_vertex))]),
            np.concatenate([to_sample, to_vertex]),
        )
        share = anatomy.importance[vertex] * np.isfinite(gap) / (2 * anatomy.importance[seen].sum())
        gap, tensor = np.minimum(gap, far), anatomy.model.tensor
        goals, normals, gaps = (tensor(each)[None] for each in (self.points[sample], self.normals[sample], gap))
        matches = Correspondences(
            torch.from_numpy(vertex).to(vertices.device)[None], goals, normals, gaps, tensor(share), len(own)
        )
        on_face = anatomy.importance[seen] ** 4
        term = matches.data_term(stage.scale, SLIDING)
        if self.pins:
            pinned, weights = torch.from_numpy(self.pins.vertices).to(vertices.device), tensor(self.pins.weights)
            term.stiffness[0].index_add_(0, pinned, weights[:, None, None] * torch.eye(3).to(weights))
            term.force[0].index_add_(0, pinned, weights[:, None] * tensor(self.pins.goals))
        return term, float(on_face @ gap[: len(seen)] / on_face.sum())
