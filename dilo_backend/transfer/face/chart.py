"""Where each vertex of a registered head would lie on the average one, and what it belongs to."""

from dataclasses import dataclass

import numpy as np

from dilo_backend.geometry.correspondence import Lookup
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.surface import point_normals, unit
from dilo_backend.registration.face.anatomy import JAW, TONGUE, Kind
from dilo_backend.registration.face.register import Face
from dilo_backend.transfer.face.mouth import sort_mouth

# What opposite normals count half of, and each of the traits, when places are matched.
NORMAL_LENGTH, TRAIT_LENGTHS = 2.0, (12.0, 4.0, 0.0)
# Skin this far from the template learns more from its neighbours than from the template. Teeth are never closer.
TRUSTED_GAP, TRUSTED_IN_MOUTH = 2.5, 8.0
# Touching lips vote for each other's traits in places. Each round holds votes against those within this length...
NEIGHBOURHOODS = (5.0, 3.0, 1.5, 0.8)
# ...and one that differs by this much counts a quarter.
DISSENT = 0.2


@dataclass(frozen=True, eq=False)
class Chart:
    """For each welded vertex: its place (V, 3), normal, and the anatomy's traits; and whether it is a tooth's."""

    face: Face
    places: np.ndarray
    normals: np.ndarray
    traits: np.ndarray
    teeth: np.ndarray

    @property
    def vertices(self) -> np.ndarray:
        return self.face.clusters.vertices

    @property
    def keys(self) -> np.ndarray:
        return keys_of(self.places, self.normals, self.traits)

    @property
    def tongue(self) -> np.ndarray:
        return self.having(Kind.MOUTH) & ~self.teeth & (self.traits[:, TONGUE] > 0.5)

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
    teeth, field[:, 3 + JAW] = sort_mouth(clusters, in_mouth, field[:, 3 + JAW], field[:, 3 + TONGUE])
    fine = (clusters.interpolation @ field).astype(np.float32)
    return Chart(face, clusters.vertices + fine[:, :3], normals, fine[:, 3:].clip(0, 1), teeth[clusters.labels])
