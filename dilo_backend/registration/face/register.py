"""Step 2 for faces: find a face, lifelike or stylised, and fit the model to it."""

import math

import numpy as np
import torch

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.surface import unit
from dilo_backend.model.dilo import Model
from dilo_backend.registration.face.anatomy import Anatomy, anatomy_of
from dilo_backend.registration.face.face import SURE, Face, laid_on
from dilo_backend.registration.face.find import QUICK, THOROUGH, find_faces
from dilo_backend.registration.face.sight import sight_face
from dilo_backend.registration.face.skin import CLOSER, COARSE, Skin
from dilo_backend.registration.face.style import Style
from dilo_backend.registration.face.stylised import (
    Guide,
    Outline,
    guided_outline,
    has_lifelike_eyes,
    seen_outline,
)
from dilo_backend.registration.fit import Fits
from dilo_backend.registration.prepare import Surface, prepare

# Of the model's relief, faces show about 0.3 after a rough fit and 0.85 after a fine one; helmets up to 0.4 after both.
PROMISING, CONVINCING = 0.2, 0.6
# A stylised face with less relief than this, and no eyeballs, has its features only painted on.
MODELLED = 0.45


def register_face(
    model: Model, mesh: Mesh, thorough: bool, cache: Cache, places: np.ndarray | None = None
) -> Face | None:
    """The mesh's face, if it has one. `places` (L, 3) are where its landmarks belong on the average head.

    A thorough search finds faces in any orientation.
    """
    anatomy, surface = anatomy_of(model), cache(prepare, mesh)
    sight = cache(sight_face, model.finder, surface, thorough) if model.finder else None
    seen = seen_outline(anatomy, sight) if sight else None
    if places is not None:
        outline = guided_outline(anatomy, Guide(surface.normalised(mesh.vertices[mesh.landmarks]), places), seen)
        return laid_on(anatomy, surface, outline, _average(anatomy), least_relief=-1) if outline else None
    if sight and seen:
        least_relief = CONVINCING if has_lifelike_eyes(anatomy, sight) else SURE
        face = _lifelike(anatomy, surface, _start(seen), least_relief)
        if face := face or laid_on(anatomy, surface, seen, _average(anatomy), MODELLED):
            return face
    # The finder needs a clear view from the front, and a model that a user trained may have none.
    for search in (QUICK, THOROUGH)[: 1 + (thorough and not model.finder)]:
        if face := _lifelike(anatomy, surface, find_faces(anatomy, surface, search), CONVINCING):
            return face
    return None


def _lifelike(anatomy: Anatomy, surface: Surface, starts: Fits, least_relief: float) -> Face | None:
    """The face that the model fits as it is, from the best of some placings of the average head."""
    model = anatomy.model
    tries = [_tried(anatomy, surface, starts[index : index + 1]) for index in range(len(starts.scale))]
    relief, start, fit = max(tries, key=lambda each: each[0])
    if relief <= PROMISING:
        return None
    # From here on the face has the average one's place and size.
    origin, linear = onto_average(anatomy, fit.vertices(model)[0].cpu().numpy())
    fit = Fits(
        fit.deformation,
        fit.shape,
        model.tensor(unit(linear).T) @ fit.rotation,
        fit.scale * float(np.linalg.norm(linear[0])),
        (fit.shift - model.tensor(origin)) @ model.tensor(linear),
    )
    origin = start.placed(torch.from_numpy(origin)[None])[0, 0].numpy()
    outline = Outline(origin, start.rotation[0].numpy() @ linear / float(start.scale[0]), Style())
    return laid_on(anatomy, surface, outline, fit, least_relief)


def _tried(anatomy: Anatomy, surface: Surface, start: Fits) -> tuple[float, Fits, Fits]:
    """The relief that a start leads to, the start, and the fit within the start's space."""
    points = start.unplaced(torch.from_numpy(surface.points))[0].numpy()
    skin = Skin(anatomy, points, surface.normals @ start.rotation[0].numpy())
    fit, _ = skin.fitted(_average(anatomy), COARSE)
    if skin.relief(fit) > PROMISING / 2:
        fit, _ = skin.fitted(fit, CLOSER)
    return skin.relief(fit), start, fit


def onto_average(anatomy: Anatomy, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The similarity `(points - origin) @ linear` that lays a template's face best on the average one."""
    weights = anatomy.areas * anatomy.importance**2
    weights = (weights / weights.sum()).astype(np.float32)
    own, usual = points - weights @ points, anatomy.vertices - weights @ anatomy.vertices
    turn = best_rotation(*map(torch.from_numpy, (own, usual, weights))).numpy()
    linear = turn.T * math.sqrt((weights @ np.square(usual)).sum() / (weights @ np.square(own)).sum())
    return weights @ points - weights @ anatomy.vertices @ np.linalg.inv(linear), linear


def _start(outline: Outline) -> Fits:
    """The average head's placing on a surface, as `find_faces` gives it."""
    scale, nothing = 1 / np.linalg.norm(outline.linear[0]), torch.zeros(1, 0)
    placing = scale * outline.linear, scale, outline.origin
    return Fits(nothing, nothing, *(torch.tensor(each, dtype=torch.float32)[None] for each in placing))


def _average(anatomy: Anatomy) -> Fits:
    model = anatomy.model
    return Fits(
        anatomy.neutral_code,
        model.shape_mean[None],
        *map(model.tensor, (np.eye(3)[None], [anatomy.scale], np.zeros((1, 3)))),
    )
