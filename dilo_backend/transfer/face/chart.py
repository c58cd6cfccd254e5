"""Where each vertex of a registered head would lie on the average one, and what it belongs to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dilo_backend.geometry.correspondence import Lookup
from dilo_backend.geometry.fields import closest, lengths
from dilo_backend.geometry.surface import point_normals, unit
from dilo_backend.model.face_finder import named
from dilo_backend.registration.face.anatomy import JAW, TONGUE, Kind
from dilo_backend.registration.face.face import Face
from dilo_backend.transfer.face.mouth import sort_mouth

# What opposite normals count half of, and each of the traits, when places are matched.
NORMAL_LENGTH, TRAIT_LENGTHS = 2.0, (12.0, 4.0, 0.0)
# Skin this far from the template learns more from its neighbours than from the template. Teeth are never closer.
TRUSTED_GAP, TRUSTED_IN_MOUTH = 2.5, 8.0
# Touching lips vote for each other's traits in places. Each round holds votes against those within this length...
NEIGHBOURHOODS = (5.0, 3.0, 1.5, 0.8)
# ...and one that differs by this much counts a quarter.
DISSENT = 0.2
# A style's stretch is smoothed over this distance, which hides that it is known at the template's vertices only.
STRETCH_BLUR = 4.0


@dataclass(frozen=True, eq=False)
class Chart:
    """For each welded vertex: its place (V, 3), normal, and the anatomy's traits; and whether it is a tooth's.

    On a stylised face each also has the `stretch` (V, 3, 3) that the style gives its moves.
    """

    face: Face
    places: np.ndarray
    normals: np.ndarray
    traits: np.ndarray
    teeth: np.ndarray
    stretch: np.ndarray | None

    @property
    def vertices(self) -> np.ndarray:
        return self.face.clusters.vertices

    @property
    def keys(self) -> np.ndarray:
        return keys_of(self.places, self.normals, self.traits)

    @property
    def tongue(self) -> np.ndarray:
        return self.having(Kind.MOUTH) & ~self.teeth & (self.traits[:, TONGUE] > 0.5)

    @cached_property
    def plain(self) -> np.ndarray:
        """The vertices without the face's style."""
        return self.face.style.plain(self.vertices)

    def styled(self, moves: np.ndarray) -> np.ndarray:
        """Return a plain face's moves (T, V, 3) in this one's proportions."""
        return moves if self.stretch is None else _times(moves, self.stretch)

    def unstyled(self, moves: np.ndarray) -> np.ndarray:
        return moves if self.stretch is None else _times(moves, np.linalg.pinv(self.stretch))

    def having(self, kind: Kind) -> np.ndarray:
        return self.face.kinds == kind

    def faces_of(self, kind: Kind) -> np.ndarray:
        return self.face.faces[self.having(kind)[self.face.faces[:, 0]]]


def keys_of(places: np.ndarray, normals: np.ndarray, traits: np.ndarray) -> np.ndarray:
    return np.hstack([places, NORMAL_LENGTH * normals, traits * TRAIT_LENGTHS])


def chart(face: Face) -> Chart:
    anatomy, clusters = face.anatomy, face.clusters
    normals = point_normals(clusters.vertices, face.faces)
    keys = np.hstack([clusters.centres, NORMAL_LENGTH * unit(clusters.means @ normals)])
    own_keys = np.hstack([face.points, NORMAL_LENGTH * point_normals(face.points, anatomy.faces)])
    known = np.hstack([anatomy.vertices - face.points, anatomy.traits])
    in_mouth = clusters.means @ (face.kinds == Kind.MOUTH) > 0.5
    votes, close = np.zeros((clusters.count, known.shape[1])), np.zeros(clusters.count)
    for voters, region, gap in ((~in_mouth, anatomy.skin, TRUSTED_GAP), (in_mouth, anatomy.mouth, TRUSTED_IN_MOUTH)):
        if voters.any():
            found = Lookup(own_keys, anatomy.faces[region[anatomy.faces].all(1)])(keys[voters], candidates=2)
            votes[voters], close[voters] = found.matrix @ known, 1 / (1 + np.square(found.gaps / gap)) ** 2

    trust = close
    for distance in NEIGHBOURHOODS:
        masses = clusters.areas * trust + 1e-12
        field = clusters.spread(masses[:, None] * votes, masses, distance)
        trust = close / (1 + np.square(lengths((field - votes)[:, 3:]) / DISSENT)) ** 2
    lips_height = face.points[anatomy.landmarks[named("lips")], 2].mean()
    teeth, field[:, 3 + JAW] = sort_mouth(clusters, in_mouth, field[:, 3 + JAW], field[:, 3 + TONGUE], lips_height)
    fine = (clusters.interpolation @ field).astype(np.float32)
    places, traits = clusters.vertices + fine[:, :3], fine[:, 3:].clip(0, 1)
    return Chart(face, places, normals, traits, teeth[clusters.labels], _stretch(face))


def _stretch(face: Face) -> np.ndarray | None:
    """The stretch at the welded vertices."""
    if face.stretch is None:
        return None
    clusters = face.clusters
    coarse = face.stretch[closest(clusters.centres, face.points)[1]].reshape(-1, 9)
    coarse = clusters.spread(clusters.areas[:, None] * coarse, clusters.areas, STRETCH_BLUR)
    return (clusters.interpolation @ coarse).reshape(-1, 3, 3).astype(np.float32)


def _times(moves: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((moves.transpose(1, 0, 2) @ matrices).transpose(1, 0, 2))
