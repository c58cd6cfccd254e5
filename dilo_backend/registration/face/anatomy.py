"""What is what on a face model's template. Nothing is labelled: it all follows from the named expressions."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial import KDTree

from dilo_backend.data.mesh import NEUTRAL, Clip, Mesh
from dilo_backend.geometry.fields import closest, lengths
from dilo_backend.geometry.graph import joined_pieces
from dilo_backend.geometry.surface import point_normals, vertex_areas
from dilo_backend.model.dilo import BLINKS, GLANCES, JAW_OPEN, Model
from dilo_backend.model.face_finder import NAMES, PLACES
from dilo_backend.registration.prepare import prepare

EYE_DISTANCE = 62.0
# A trained model's expressions move everything by up to the first length. The second is left as it is.
NOISE, SIGNAL = 0.1, 0.3
# Skin that no expression moves further than this lies on the skull.
STEADY = 0.3
# Hair, hats and collars are common, so what lies this far from the moving face counts least in a fit.
FACE_REACH, LEAST_IMPORTANCE = 20.0, 0.1
# The roof of the mouth lies up to this far above the teeth.
PALATE = 25.0
# Edges that meet lie this close, and part by at least this much. They are paired in columns this wide.
TOUCHING, PARTING, COLUMN = 4.0, 2.5, 4.5
SECTION_SPACING = 2.5
# The landmarks that a user may mark on a head for the model's own expressions, in order.
MARKED = [f"{side} eye {spot}" for side in ("left", "right") for spot in ("inner", "upper", "outer", "lower")]
MARKED += ["nose tip", "left lips corner", "right lips corner", "chin"]
# The traits: how much a vertex belongs to the lower jaw, an upper lid, and the tongue.
JAW, LID, TONGUE = range(3)


class Kind(IntEnum):
    """What a loose piece is. Hair, lashes and glasses are worn."""

    SKIN, LEFT_EYE, RIGHT_EYE, MOUTH, WORN = range(5)


EYES = Kind.LEFT_EYE, Kind.RIGHT_EYE


def _pieces(model: Model) -> np.ndarray:
    edges = model.template.edges
    return joined_pieces(edges, len(model.template.vertices))


@dataclass(frozen=True)
class Opening:
    """The upper and lower edge (2, C, 3) of an eye or the mouth, in even columns along X, and their traits."""

    edges: np.ndarray
    traits: np.ndarray
    touching: bool

    @property
    def columns(self) -> np.ndarray:
        return self.edges[0, :, 0]


class Anatomy:
    """The average head: `vertices` (V, 3), at `scale` times the model's size, and its `actions` by name.

    `skin`, `visible` and `mouth` (V,) mark its parts, and `traits` (V, 3) say what each vertex moves with.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.faces = model, model.template.faces
        self.neutral_code = model.tensor([model.named_poses[NEUTRAL]])
        decoded = model.generator(model.tensor(list(model.named_poses.values())), model.shape_mean).cpu().numpy()
        poses = dict(zip(model.named_poses, decoded, strict=True))
        neutral, pieces = poses.pop(NEUTRAL), _pieces(model)
        self.kinds = np.where(pieces == np.bincount(pieces).argmax(), Kind.SKIN, Kind.MOUTH)
        for kind, name in zip(EYES, GLANCES, strict=True):
            loose_motion = lengths(poses[name] - neutral) * (self.kinds != Kind.SKIN)
            self.kinds[pieces == pieces[loose_motion.argmax()]] = kind
        left, right = (neutral[self.kinds == kind].mean(0) for kind in EYES)
        self.scale = float(EYE_DISTANCE / np.linalg.norm(left - right))
        self.vertices = neutral * self.scale
        self.normals, self.areas = point_normals(self.vertices, self.faces), vertex_areas(self.vertices, self.faces)
        self.actions = {name: _denoised((pose - neutral) * self.scale) for name, pose in poses.items()}

        self.skin = self.kinds == Kind.SKIN
        seen = self.faces[prepare(Mesh(self.vertices, self.faces)).triangles]
        self.visible = self.skin & (np.bincount(seen.ravel(), minlength=len(neutral)) > 0)
        motion = np.max([lengths(action) for action in self.actions.values()], 0)
        expressive = self.visible & (motion > 10 * STEADY) & (self.normals[:, 1] < 0)
        away = closest(self.vertices, self.vertices[expressive])[0] * (self.vertices[:, 1] > left[1] * self.scale)
        self.importance = self.visible * np.maximum(np.exp(-np.square(away / FACE_REACH)), LEAST_IMPORTANCE)
        # The features: eyes, nose and mouth.
        self.features = np.flatnonzero((self.importance > 0.8) & (self.vertices[:, 1] < left[1] * self.scale + 10))

        jaw, blink = self.actions[JAW_OPEN], np.add(*(self.actions[name] for name in BLINKS))
        lips = self._edges(self.vertices, self.vertices + jaw)
        on_jaw = np.where(self.skin, lengths(jaw) / lengths(jaw[lips[1]]).max(), lengths(jaw) > 1)
        tongue = pieces == np.bincount(pieces, self.areas * (self.kinds == Kind.MOUTH) * on_jaw).argmax()
        self.traits = np.stack([on_jaw, lengths(blink) / lengths(blink).max(), tongue], 1).clip(0, 1).astype(np.float32)
        self.lips = self._opening(lips, touching=True)
        lids = (self._edges(self.vertices + self.actions[name], self.vertices) for name in BLINKS)
        self.lids = [self._opening(each, touching=False) for each in lids]
        below_nose = self.vertices[:, 2] < self.vertices[self.kinds == Kind.MOUTH, 2].max() + PALATE
        self.mouth = ~self.visible & below_nose
        above_mouth = self.vertices[:, 2] > self.vertices[lips[0], 2].max()
        self.steadiness = (self.visible & above_mouth) / (STEADY + motion) ** 2
        # The vertices that the face finder marks.
        self.landmarks = np.flatnonzero(self.visible)[closest(PLACES, self.vertices[self.visible])[1]]

    def expressions(self) -> Clip:
        """The average head with a shape key for each action, and the landmarks that a user may mark."""
        frames = self.vertices + np.stack(list(self.actions.values()))
        name, marks = f"The '{self.model.name}' model", self.landmarks[[NAMES.index(each) for each in MARKED]]
        return Clip(frames, self.faces, self.vertices, name, marks, names=tuple(self.actions))

    def _edges(self, closed: np.ndarray, opened: np.ndarray) -> np.ndarray:
        """In each column, the closest pair (2, C) in front, of those that touch when closed and part when opened."""
        skin = np.flatnonzero(self.skin)
        pairs = skin[KDTree(closed[skin]).query_pairs(TOUCHING, output_type="ndarray")]
        pairs = np.take_along_axis(pairs, np.argsort(-opened[pairs, 2], 1), 1)
        upper, lower = pairs.T
        parting = (opened - closed)[upper, 2] - (opened - closed)[lower, 2]
        facing_each_other = (self.normals[upper, 2] < 0) & (self.normals[lower, 2] > 0)
        upper, lower = pairs[(parting > PARTING) & facing_each_other].T
        cost = (
            lengths(self.vertices[upper] - self.vertices[lower])
            + (self.vertices[upper, 1] + self.vertices[lower, 1]) / 4
        )
        order = cost.argsort()
        best = order[np.unique(np.round(self.vertices[upper[order], 0] / COLUMN), return_index=True)[1]]
        return np.stack([upper[best], lower[best]])

    def _opening(self, pairs: np.ndarray, touching: bool) -> Opening:
        known = self.vertices[pairs[0], 0]
        columns = np.linspace(known[0], known[-1], round(np.ptp(known) / SECTION_SPACING))
        edges, traits = (
            make_interp_spline(known, each[pairs], 1, axis=1)(columns) for each in (self.vertices, self.traits)
        )
        return Opening(edges, traits, touching)


anatomy_of = lru_cache(maxsize=4)(Anatomy)


def _denoised(action: np.ndarray) -> np.ndarray:
    return action * ((lengths(action) - NOISE) / (SIGNAL - NOISE)).clip(0, 1)[:, None]
