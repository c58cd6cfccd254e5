"""Decide whether a transfer is one between faces."""

from functools import partial

import numpy as np

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import FitError
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.geometry.surface import face_areas
from dilo_backend.registration.face.register import Face, register_face
from dilo_backend.threads import side_by_side
from dilo_backend.transfer.route import VOUCHING_LANDMARKS, Routes

# In square roots of the area, heads and busts measure up to 0.85 across, and people from 1.1.
COMPACT = 1.0
# A face and its neck span less than this share of a body.
LOCAL = 0.25
# Below this share of a mesh's extent, motion is rounding.
STILL = 1e-5


def is_compact(mesh: Mesh) -> bool:
    area = face_areas(mesh.vertices.astype(np.float64), mesh.faces).sum()
    return bool(np.ptp(mesh.vertices[mesh.used], axis=0).max() < COMPACT * np.sqrt(area))


def neutral(survey: Clip) -> Mesh:
    """The rest mesh, or else the frame that is most like the others."""
    poses = survey.poses()
    if len(poses) == 1:
        return poses[0]
    first = survey.vertices[0]
    rigid = Rigid.fitted(first, survey.vertices - first, poses[0].used.astype(float))
    aligned = survey.vertices + rigid.inverse.moves(survey.vertices)
    return poses[int(lengths(aligned - np.median(aligned, axis=0)).mean(1).argmin())]


def moving(survey: Clip, rest: Mesh) -> np.ndarray:
    """Marks the vertices (V,) that leave their place in any of the frames."""
    return rest.used & (lengths(survey.vertices - rest.vertices).max(0) > STILL * np.ptp(rest.vertices, axis=0).max())


def may_be_facial(survey: Clip, rest: Mesh) -> bool:
    """A quick test, which spares most bodies the search."""
    spots = rest.vertices[moving(survey, rest)]
    local = len(spots) > 0 and np.ptp(spots, axis=0).max() < LOCAL * np.ptp(rest.vertices, axis=0).max()
    return local or is_compact(rest)


def find_pair(
    routes: Routes, source: Mesh, target: Mesh, cache: Cache, thorough: bool, needed: bool = True
) -> tuple[Face, Face] | None:
    """Both meshes' faces. They are `needed` when the source is a head, or no other route is left."""
    if routes.face is None:
        return None
    faces: list[Face] = []
    meshes = source, target
    for mesh in meshes:
        cache.report(f"Fitting {mesh.name}")
    searches = (
        partial(cache, register_face, routes.face, mesh, thorough and is_compact(mesh), cache) for mesh in meshes
    )
    for mesh, face in zip(meshes, side_by_side(*searches), strict=True):
        if face is None:
            from_head = faces and faces[0].is_head and len(mesh.landmarks) < VOUCHING_LANDMARKS
            if needed and (from_head or routes.only_faces):
                advice = "" if routes.only_faces else "; for other heads give landmarks, or choose the model 'none'"
                raise FitError(
                    f"No face was found on {mesh.name}. It needs modelled eyelids, nose and lips, in a neutral "
                    f"expression{advice}"
                )
            return None
        faces.append(face)
    return faces[0], faces[1]
