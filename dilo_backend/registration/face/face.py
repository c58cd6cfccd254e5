"""A registered face: the model, fitted closely and laid right on the skin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.shell.winding import rewound
from dilo_backend.geometry.surface import corner_matrix, face_areas, point_normals, sample_surface, unit
from dilo_backend.registration.face.anatomy import EYES, Anatomy, Kind
from dilo_backend.registration.face.openings import on_eye_openings
from dilo_backend.registration.face.parts import kinds_of
from dilo_backend.registration.face.skin import CLOSER, FINE, Skin
from dilo_backend.registration.face.style import Style
from dilo_backend.registration.face.stylised import (
    Outline,
    stretch_of,
    style_of,
)
from dilo_backend.registration.fit import Fits
from dilo_backend.registration.prepare import Surface

# Samples of a head lie closer where its vertices do, as on lids and lips.
SAMPLES = 40_000
# Clusters are this wide at lids and lips, and twice as wide from each of the distances on.
CELL, COARSER = 1.2, (18.0, 90.0)
# A head's own things lie within this of it. Lower down only the neck does.
SURROUNDINGS = 120.0
# With less relief than this the lips may have settled on a fold, so they are also tried higher and lower.
SURE, MOUTH_SHIFTS = 0.87, (-12.0, 12.0)
# With this much relief, a stylised face's own shape is a better guide than the finder's landmarks.
SCULPTED = 0.75
# A fit that ends further from the skin than this is of no face.
LOOSEST = 6.0
# A style may fold no more than this share of a face, or stretch it by more than the factor.
MANGLED_SHARE, MOST_STRETCH = 0.02, 8.0
# A head, with its neck and shoulders, has more than this share of its surface around the face. A stylised one needs
# the second, as whole cartoon characters are half head.
HEAD_SHARE = (0.5, 0.8)


@dataclass(frozen=True, eq=False)
class Face:
    """The part of a mesh around its face, in the face's space: `(vertices[kept] - origin) @ linear`.

    `faces` join the welded vertices of `clusters`, wound outwards, and `kinds` says what each belongs to.
    `points` is the template laid on them, and `misfit` its mean gap before that, as a share of the mesh's size.
    A stylised face has a `stretch` (V, 3, 3) at each of the points, as `Style` explains.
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
    style: Style
    stretch: np.ndarray | None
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


def laid_on(anatomy: Anatomy, surface: Surface, outline: Outline, fit: Fits, least_relief: float) -> Face | None:
    """The face from a rough `fit` to its plain form, unless it has too little relief or would be mangled."""
    model, mesh, style = anatomy.model, surface.mesh, outline.style
    origin = (outline.origin * surface.size + surface.centre).astype(np.float32)
    linear = (outline.linear / surface.size).astype(np.float32)
    vertices, fitted = (mesh.vertices - origin) @ linear, fit.vertices(model)[0].cpu().numpy()
    plain, low, high = style.plain(vertices), fitted.min(0) - SURROUNDINGS * np.array([1, 1, 0.1]), fitted.max(0)
    triangles = ((plain > low) & (plain < high + SURROUNDINGS)).all(1)[mesh.faces].any(1)
    if not triangles.any():
        return None
    is_head = bool(triangles[surface.triangles].mean() > HEAD_SHARE[bool(style.steps)])
    if is_head:  # A grimace pulls at all of a bust's neck.
        triangles = ((plain > fitted.min(0) - SURROUNDINGS) & (plain < high + SURROUNDINGS)).all(1)[mesh.faces].any(1)
    kept, corners = np.unique(mesh.faces[triangles], return_inverse=True)
    edges = np.concatenate([each.edges[0] for each in (anatomy.lips, *anatomy.lids)])
    coarseness = np.digitize(closest(plain[kept], edges)[0], COARSER)
    clusters = Clusters(vertices[kept], corners.reshape(-1, 3), CELL, coarseness)
    faces = rewound(clusters.vertices, clusters.faces, surface.outward_votes[triangles])

    plain, pieces = plain[kept][clusters.first], clusters.pieces[clusters.labels]
    chosen, barycentric = sample_surface(face_areas(plain, faces) ** 0.5, SAMPLES)
    reader = corner_matrix(faces[chosen], barycentric, len(plain))
    kinds = kinds_of(anatomy, fitted, clusters, clusters.means @ plain, reader @ plain, pieces[faces[chosen, 0]])[
        pieces
    ]
    if outline.landmarks is not None:
        style = style_of(anatomy, on_eye_openings(outline.landmarks, clusters.vertices, faces, kinds))
        plain = style.plain(clusters.vertices)
    reader = reader[kinds[faces[chosen, 0]] == Kind.SKIN]
    skin = Skin(anatomy, reader @ plain, unit(reader @ point_normals(plain, faces)))
    skin, fit, misfit = _fitted(skin, fit, outline)
    has_eyes = bool(outline.pins) and np.isin(EYES, kinds).all()
    if (skin.relief(fit) < least_relief and not has_eyes) or misfit > LOOSEST or skin.is_behind(fit):
        return None
    points = style.styled(skin.snapped(fit.vertices(model)[0]))
    stretch = stretch_of(anatomy, points) if style.steps else None
    if stretch is not None and _is_mangled(style.stretch(points[anatomy.features])):
        return None
    misfit /= surface.size * float(np.linalg.norm(linear[0]))
    return Face(anatomy, mesh, kept, origin, linear, clusters, faces, kinds, points, style, stretch, misfit, is_head)


def _fitted(skin: Skin, start: Fits, outline: Outline) -> tuple[Skin, Fits, float]:
    """The skin with the pins that hold on it, the fit, and its mean gap."""
    if not outline.pins:
        fit, misfit = skin.fitted(start, FINE)
        heights = MOUTH_SHIFTS if skin.relief(fit) < SURE else ()
        others = [skin.fitted(skin.with_mouth_at(fit, height), FINE) for height in heights]
        return skin, *min([(fit, misfit), *others], key=lambda each: each[1])
    if outline.landmarks is not None:
        fit, misfit = skin.fitted(skin.fitted(start, CLOSER)[0], FINE)
        if skin.relief(fit) > SCULPTED:
            return skin, fit, misfit
    skin = Skin(skin.anatomy, skin.points, skin.normals, outline.pins)
    return skin, *skin.fitted(start, FINE)


def _is_mangled(stretch: np.ndarray) -> bool:
    """Whether a style turns some of the face around or inside out, or stretches it beyond reason."""
    is_reversed = (np.linalg.det(stretch) <= 0) | (stretch[:, 0, 0] <= 0) | (stretch[:, 2, 2] <= 0)
    sizes = np.linalg.svd(stretch, compute_uv=False)
    return bool((is_reversed | (sizes[:, 0] > MOST_STRETCH)).mean() > MANGLED_SHARE)
