"""Step 2 for faces: fit the model to the skin around a face that was found, and then lay it right on that skin."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.shell.winding import rewound
from dilo_backend.geometry.surface import area_vectors, corner_matrix, point_normals, sample_surface, unit
from dilo_backend.model.dilo import Model
from dilo_backend.registration.face.anatomy import Anatomy, Kind, anatomy_of
from dilo_backend.registration.face.find import QUICK, THOROUGH, find_faces
from dilo_backend.registration.face.parts import kinds_of
from dilo_backend.registration.face.skin import CLOSER, COARSE, FINE, Skin
from dilo_backend.registration.fit import Fits
from dilo_backend.registration.prepare import Surface, prepare

# Samples of a head lie closer where its vertices do, as on lids and lips.
SAMPLES = 40_000
# Clusters are this wide at lids and lips, and twice as wide from each of the distances on.
CELL, COARSER = 1.2, (18.0, 90.0)
# A head's own things lie within this of it. Lower down only the neck does.
SURROUNDINGS = 120.0
# Of the model's relief, faces show about 0.3 after a rough fit and 0.85 after a fine one; helmets up to 0.4 after both.
PROMISING, CONVINCING = 0.2, 0.6
# With less relief than this the lips may have settled on a fold, so they are also tried higher and lower.
SURE, MOUTH_SHIFTS = 0.87, (-12.0, 12.0)
# A head, with its neck and shoulders, has more than this share of its surface around the face.
HEAD_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Face:
    """The part of a mesh around its face, in the face's space: `(vertices[kept] - origin) @ linear`.

    `faces` join the welded vertices of `clusters`, wound outwards, and `kinds` says what each belongs to.
    `points` is the template laid on them, and `misfit` its mean gap before that, as a share of the mesh's size.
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
    is_head: bool

    @cached_property
    def firsts(self) -> np.ndarray:
        """One of the mesh's vertices for each welded one."""
        return self.kept[self.clusters.first]

    def to_face(self, vertices: np.ndarray) -> np.ndarray:
        return (vertices - self.origin) @ self.linear

    def welded(self, values: np.ndarray) -> np.ndarray:
        """From values (T, V, 3) at the mesh's vertices, those at the welded ones."""
        return values.take(self.firsts, 1)

    @cached_property
    def welded_numbers(self) -> np.ndarray:
        """The welded vertex for each of the mesh's, or -1 away from the head."""
        numbers = np.full(len(self.mesh.vertices), -1)
        numbers[self.kept] = self.clusters.twin
        return numbers

    def unwelded(self, values: np.ndarray) -> np.ndarray:
        """The reverse of `welded`, with zeros away from the head."""
        return np.pad(values.astype(np.float32), ((0, 0), (0, 1), (0, 0))).take(self.welded_numbers, 1)


def register_face(model: Model, mesh: Mesh, thorough: bool, cache: Cache) -> Face | None:
    """The mesh's face, if it has one. A thorough search finds caricatures in any orientation."""
    anatomy, surface = anatomy_of(model), cache(prepare, mesh)
    for search in (QUICK, THOROUGH)[: 1 + thorough]:
        starts = find_faces(anatomy, surface, search)
        tries = [_tried(anatomy, surface, starts[index : index + 1]) for index in range(len(starts.scale))]
        relief, start, fit = max(tries, key=lambda each: each[0])
        if relief > PROMISING and (face := _finished(anatomy, surface, start, fit)):
            return face
    return None


def _tried(anatomy: Anatomy, surface: Surface, start: Fits) -> tuple[float, Fits, Fits]:
    """The relief that a start leads to, the start, and the fit within the start's space."""
    points = start.unplaced(torch.from_numpy(surface.points))[0].numpy()
    skin = Skin(anatomy, points, surface.normals @ start.rotation[0].numpy())
    fit, _ = skin.fitted(_average(anatomy), COARSE)
    if skin.relief(fit) > PROMISING / 2:
        fit, _ = skin.fitted(fit, CLOSER)
    return skin.relief(fit), start, fit


def _finished(anatomy: Anatomy, surface: Surface, start: Fits, fit: Fits) -> Face | None:
    model, mesh = anatomy.model, surface.mesh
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
    origin, linear = origin.astype(np.float32), linear.astype(np.float32)
    vertices, fitted = (mesh.vertices - origin) @ linear, fit.vertices(model)[0].cpu().numpy()
    near = (
        (vertices > fitted.min(0) - SURROUNDINGS * np.array([1, 1, 0.1])) & (vertices < fitted.max(0) + SURROUNDINGS)
    ).all(1)
    triangles = near[mesh.faces].any(1)
    kept, corners = np.unique(mesh.faces[triangles], return_inverse=True)
    outlines = np.concatenate([each.edges[0] for each in (anatomy.lips, *anatomy.lids)])
    coarseness = np.digitize(closest(vertices[kept], outlines)[0], COARSER)
    clusters = Clusters(vertices[kept], corners.reshape(-1, 3), CELL, coarseness)
    faces = rewound(clusters.vertices, clusters.faces, surface.outward_votes[triangles])

    vectors = area_vectors(clusters.vertices, faces)
    chosen, barycentric = sample_surface(np.linalg.norm(vectors, axis=1) ** 0.5, SAMPLES)
    reader = corner_matrix(faces[chosen], barycentric, len(clusters.vertices))
    samples, normals = reader @ clusters.vertices, unit(reader @ point_normals(clusters.vertices, faces))
    pieces = clusters.pieces[clusters.labels]
    kinds = kinds_of(anatomy, fitted, clusters, samples, pieces[faces[chosen, 0]])[pieces]
    on_skin = kinds[faces[chosen, 0]] == Kind.SKIN
    skin = Skin(anatomy, samples[on_skin], normals[on_skin])
    fit, misfit = skin.fitted(fit, FINE)
    if skin.relief(fit) < SURE:
        others = [skin.fitted(skin.with_mouth_at(fit, height), FINE) for height in MOUTH_SHIFTS]
        fit, misfit = min((fit, misfit), *others, key=lambda each: each[1])
    if skin.relief(fit) < CONVINCING:
        return None
    is_head = bool(triangles[surface.triangles].mean() > HEAD_SHARE)
    misfit /= surface.size * float(np.linalg.norm(linear[0]))
    points = skin.snapped(fit.vertices(model)[0])
    return Face(anatomy, mesh, kept, origin, linear, clusters, faces, kinds, points, misfit, is_head)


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
