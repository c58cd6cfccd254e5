"""Step 2 for faces: fit the model to the skin around a face that was found, and then lay it right on that skin."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.surface import area_vectors, corner_matrix, point_normals, sample_surface, unit
from dilo_backend.geometry.winding import rewound
from dilo_backend.model.prior import Caution
from dilo_backend.transfer.face.anatomy import Anatomy, Kind
from dilo_backend.transfer.face.find import find_faces
from dilo_backend.transfer.face.parts import kinds_of
from dilo_backend.transfer.fit import Fits, Pull, improve, surprise
from dilo_backend.transfer.match import Matches
from dilo_backend.transfer.prepare import Surface
from dilo_backend.transfer.snap import yielded


@dataclass(frozen=True)
class Round:
    """How many template vertices are fitted, how often, and how closely. Opposite normals count `twist` twice."""

    steps: int
    points: int | None
    reach: float
    twist: float
    caution: Caution


COARSE = Round(steps=4, points=1200, reach=8, twist=8, caution=Caution(0.05, 0.05))
CLOSER = Round(steps=6, points=2400, reach=4, twist=6, caution=Caution(0.02, 0.01))
FINE = Round(steps=8, points=None, reach=2.5, twist=3, caution=Caution(0.005, 0.002))
GRIP = 0.1
# The template's resistance to uneven displacement, in each round of laying it on the skin.
STIFFNESS = (6.0, 3.0, 1.5, 0.7)
# Samples of a head lie closer where its vertices do, as on lids and lips.
SAMPLES, CELL = 40_000, 1.2
# A head's own things lie within this of it. Lower down only the neck does.
SURROUNDINGS = 120.0
# Faces of many kinds are off by half of this, and a blank mannequin by more than all of it.
MAX_MISFIT = 3.0
DOUBTFUL_CODES = Caution(1 / 4000, 1 / 1000)
# A fit this far off is not worth finishing.
HOPELESS = 6.5


@dataclass(frozen=True, eq=False)
class Face:
    """The part of a mesh around its face, in the face's space: `(vertices[kept] - origin) @ linear`.

    `faces` join the welded vertices of `clusters`, wound outwards, and `kinds` says what each belongs to.
    `points` is the template laid on them, `misfit` its mean gap before that, and above a `doubt` of one it
    is no face. `share` of the mesh's surface is head.
    """

    anatomy: Anatomy
    mesh: Mesh
    kept: np.ndarray
    origin: np.ndarray
    linear: np.ndarray
    clusters: Clusters
    faces: np.ndarray
    kinds: np.ndarray
    points: np.ndarray
    misfit: float
    doubt: float
    share: float


def register_face(anatomy: Anatomy, surface: Surface) -> Face | None:
    """The likeliest face on a surface, unless there is clearly none."""
    model, mesh = anatomy.model, surface.mesh
    found, tries = find_faces(anatomy, surface), []
    for index in range(len(found.scale)):
        start = found[index : index + 1]
        points = start.unplaced(torch.from_numpy(surface.points))[0].numpy()
        skin = _Skin(anatomy, points, surface.normals @ start.rotation[0].numpy())
        tries.append((*skin.fitted(_average(anatomy), COARSE), start, skin))
    fit, misfit, start, skin = min(tries, key=lambda each: each[1])
    if misfit > HOPELESS:
        return None
    fit, _ = skin.fitted(fit, CLOSER)

    # From here on the face has the average one's place and size.
    origin, linear = onto_average(anatomy, fit.vertices(model)[0].cpu().numpy())
    fit = Fits(
        fit.deformation,
        fit.shape,
        model.tensor(unit(linear).T) @ fit.rotation,
        fit.scale * float(np.linalg.norm(linear[0])),
        (fit.shift - model.tensor(origin)) @ model.tensor(linear),
    )
    origin = start.placed(torch.from_numpy(origin)[None])[0, 0].numpy() * surface.size + surface.centre
    linear = start.rotation[0].numpy() @ linear / (float(start.scale[0]) * surface.size)
    vertices, fitted = (mesh.vertices - origin) @ linear, fit.vertices(model)[0].cpu().numpy()
    near = (
        (vertices > fitted.min(0) - SURROUNDINGS * np.array([1, 1, 0.1])) & (vertices < fitted.max(0) + SURROUNDINGS)
    ).all(1)
    triangles = near[mesh.faces].any(1)
    kept, corners = np.unique(mesh.faces[triangles], return_inverse=True)
    clusters = Clusters(vertices[kept], corners.reshape(-1, 3), CELL)
    faces = rewound(clusters.vertices, clusters.faces, surface.outward_votes[triangles])

    vectors = area_vectors(clusters.vertices, faces)
    chosen, barycentric = sample_surface(np.linalg.norm(vectors, axis=1) ** 0.5, SAMPLES)
    reader = corner_matrix(faces[chosen], barycentric, len(clusters.vertices))
    samples, normals = reader @ clusters.vertices, unit(reader @ point_normals(clusters.vertices, faces))
    pieces = clusters.pieces[clusters.labels]
    kinds = kinds_of(anatomy, fitted, clusters, samples, pieces[faces[chosen, 0]])[pieces]
    on_skin = kinds[faces[chosen, 0]] == Kind.SKIN
    skin = _Skin(anatomy, samples[on_skin], normals[on_skin])
    fit, misfit = skin.fitted(fit, FINE)
    doubt = misfit / MAX_MISFIT + float(surprise(model, fit, DOUBTFUL_CODES))
    share = float(triangles[surface.triangles].mean())
    points = skin.snapped(fit.vertices(model)[0])
    return Face(anatomy, mesh, kept, origin, linear, clusters, faces, kinds, points, misfit, doubt, share)


def onto_average(anatomy: Anatomy, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The similarity `(points - origin) @ linear` that lays a template's face best on the average one."""
    weights = anatomy.areas * anatomy.importance**2
    weights = (weights / weights.sum()).astype(np.float32)
    own, usual = points - weights @ points, anatomy.vertices - weights @ anatomy.vertices
    turn = best_rotation(*map(torch.from_numpy, (own, usual, weights))).numpy()
    linear = turn.T * math.sqrt((weights @ np.square(usual)).sum() / (weights @ np.square(own)).sum())
    return weights @ points - weights @ anatomy.vertices @ np.linalg.inv(linear), linear


def _average(anatomy: Anatomy) -> Fits:
    model = anatomy.model
    return Fits(
        anatomy.neutral_code,
        model.shape_mean[None],
        *map(model.tensor, (np.eye(3)[None], [anatomy.scale], np.zeros((1, 3)))),
    )


class _Skin:
    """Samples in a face's space, which draw the template to themselves.

    A mesh may lack the back of its head and have shoulders, so pairs far beyond a round's reach are dropped.
    """

    def __init__(self, anatomy: Anatomy, points: np.ndarray, normals: np.ndarray) -> None:
        near = (np.abs(points - anatomy.vertices.mean(0)) < np.ptp(anatomy.vertices, axis=0) * 0.8).all(1)
        near[0] = True  # A start that has drifted off the mesh still gets a cost.
        self.anatomy, self.points, self.normals = anatomy, points[near], normals[near]

    def fitted(self, fit: Fits, stage: Round) -> tuple[Fits, float]:
        """The fit after a round's steps, and the mean gap on the face."""
        model, tree = self.anatomy.model, self._tree(stage)
        for _ in range(stage.steps):
            fit = improve(model, fit, self._pull(fit.vertices(model)[0], tree, stage)[0], stage.caution)
        return fit, self._pull(fit.vertices(model)[0], tree, stage)[1]

    def snapped(self, vertices: Tensor) -> np.ndarray:
        tree, moved = self._tree(FINE), vertices
        for stiffness in STIFFNESS:
            pull = self._pull(moved, tree, FINE)[0]
            # Eyeballs and teeth are pulled by nothing, and stay where they are.
            hold = 1e-8 * torch.eye(3).to(vertices)
            pull = Pull(pull.stiffness + hold, pull.force + vertices @ hold)
            moved = yielded(vertices, self.anatomy.model.template.edges, pull, stiffness)
        return moved.cpu().numpy()

    def _tree(self, stage: Round) -> KDTree:
        return KDTree(np.hstack([self.points, stage.twist * self.normals]))

    def _pull(self, vertices: Tensor, tree: KDTree, stage: Round) -> tuple[Pull, float]:
        anatomy, placed = self.anatomy, vertices.cpu().numpy()
        own = np.hstack([placed, stage.twist * point_normals(placed, anatomy.faces)])[: stage.points]
        seen, skin = (np.flatnonzero(each[: len(own)]) for each in (anatomy.visible, anatomy.skin))
        far = 4 * stage.reach
        to_sample, sample = tree.query(own[seen], distance_upper_bound=far, workers=-1)
        to_vertex, vertex = KDTree(own[skin]).query(tree.data[: 2 * len(own)], distance_upper_bound=far, workers=-1)
        vertex = np.concatenate([seen, skin[vertex % len(skin)]])
        sample, gap = (
            np.concatenate([sample % tree.n, np.arange(np.size(to_vertex))]),
            np.concatenate([to_sample, to_vertex]),
        )
        share = anatomy.importance[vertex] * np.isfinite(gap) / (2 * anatomy.importance[seen].sum())
        gap, tensor = np.minimum(gap, far), anatomy.model.tensor
        goals, normals, gaps = (tensor(each)[None] for each in (self.points[sample], self.normals[sample], gap))
        matches = Matches(
            torch.from_numpy(vertex).to(vertices.device)[None], goals, normals, gaps, tensor(share), len(own)
        )
        on_face = anatomy.importance[seen] ** 4
        return matches.pull(stage.reach, GRIP), float(on_face @ gap[: len(seen)] / on_face.sum())
