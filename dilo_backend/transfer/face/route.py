"""Decide whether a transfer is one between faces."""

from functools import partial

import numpy as np

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import FitError
from dilo_backend.geometry.correspondence import Lookup
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.geometry.surface import face_areas
from dilo_backend.registration.face.face import Face
from dilo_backend.registration.face.register import register_face
from dilo_backend.threads import side_by_side
from dilo_backend.transfer.route import Routes

# In square roots of the area, heads and busts measure up to 0.85 across, and people from 1.1.
COMPACT = 1.0
# A face and its neck span less than this share of a body.
LOCAL = 0.25
# Below this share of a mesh's extent, motion is rounding.
STILL = 1e-5
# In millimetres of a face: landmarks further than this from the head are a body's, and a slip is less than the second.
ON_HEAD, SLIGHT = 40.0, 6.0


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
    meshes = source, target
    for mesh in meshes:
        cache.report(f"Fitting {mesh.name}")
    searches = [
        partial(cache, register_face, routes.face, mesh, thorough and is_compact(mesh), cache) for mesh in meshes
    ]
    faces = list(side_by_side(*searches))
    # A lifelike face is the surer one, and tells where the other's landmarks belong.
    surer = min((each for each in faces if each), key=lambda each: each.stretch is not None, default=None)
    other = int(faces[0] is surer)
    places = _landmark_places(surer) if surer else None
    if places is not None and not _obeys(faces[other], places):
        faces[other] = searches[other](places)
    if faces[0] and faces[1]:
        return faces[0], faces[1]
    if needed and (routes.only_faces or (faces[0] and faces[0].is_head)):
        name = meshes[faces[0] is not None].name
        problem = (
            f"The landmarks on {name} do not outline a face. Check their order, and mark both eyes and the mouth"
            if places is not None
            else f"No face was found on {name}. It needs modelled eyes and lips in a neutral expression, or landmarks"
        )
        raise FitError(problem + ("" if routes.only_faces else "; for other heads choose the model 'none'"))
    return None


def _landmark_places(face: Face) -> np.ndarray | None:
    """Return where the mesh's landmarks (L, 3) lie on the average head, if it has any and all are on its head."""
    anatomy, points = face.anatomy, face.to_face(face.mesh.vertices[face.mesh.landmarks])
    if not len(points):
        return None
    found = Lookup(face.points, anatomy.faces[anatomy.visible[anatomy.faces].all(1)])(points)
    return found.matrix @ anatomy.vertices if found.gaps.max() < ON_HEAD else None


def _obeys(face: Face | None, places: np.ndarray) -> bool:
    """Return whether a face is lifelike, with landmarks so near their places that the match can slide them there."""
    own = _landmark_places(face) if face and face.stretch is None else None
    return own is not None and lengths(own - places).max() < SLIGHT
