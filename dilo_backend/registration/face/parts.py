"""Tell a head's loose pieces apart: skin, eyeballs, teeth and tongue, and what it wears."""

import numpy as np

from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.surface import point_normals
from dilo_backend.registration.face.anatomy import EYES, Anatomy, Kind

# A piece is skin when it is the nearest one to this share of the face.
SKIN_SHARE = 0.08
# In radii of the model's eyeball: how far a piece of an eye may reach from its centre, and be off its axis.
EYE_REACH, EYE_OFF_AXIS = 2.2, 0.6
# The roots of teeth lie under the skin, within this of the model's mouth.
MOUTH_REACH = 15.0
# A tooth that juts out of the model's mouth still has this share of it within this of the gums.
ROOTED_SHARE, ROOTED = 0.4, 3.0
# An iris is as high as it is wide. Lashes and tear lines, which follow the lids, are flatter than this.
ROUND = 0.65


def kinds_of(
    anatomy: Anatomy,
    fitted: np.ndarray,
    clusters: Clusters,
    centres: np.ndarray,
    samples: np.ndarray,
    owners: np.ndarray,
) -> np.ndarray:
    """Each piece's `Kind`, given the fitted template (V, 3), and samples (S, 3) with the piece (S,) of each.

    The samples and the clusters' `centres` (C, 3) are those of the plain face.
    """
    pieces, count = clusters.pieces, clusters.pieces.max() + 1
    areas = np.bincount(pieces, clusters.areas)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(pieces, clusters.areas * values) / areas

    nearest = closest(centres, fitted)[1]
    normals = point_normals(fitted, anatomy.faces)[nearest]
    under_skin = ((centres - fitted[nearest]) * normals).sum(1) < 0
    in_mouth = anatomy.mouth[nearest] | (under_skin & (closest(centres, fitted[anatomy.mouth])[0] < MOUTH_REACH))
    kinds = np.where(mean(in_mouth) > 0.6, Kind.MOUTH, Kind.WORN)
    if (mouth := (kinds == Kind.MOUTH)[pieces]).any():
        rooted = closest(centres, centres[mouth])[0] < ROOTED
        kinds[mean(rooted) > ROOTED_SHARE] = Kind.MOUTH

    width, _, height = (mean(each**2) - mean(each) ** 2 for each in clusters.centres.T)
    for kind in EYES:
        ball = fitted[anatomy.kinds == kind]
        x, y, z = ((centres - (ball.min(0) + ball.max(0)) / 2) / (np.ptp(ball[:, 0]) / 2)).T
        within = mean(x**2 + y**2 + z**2 > EYE_REACH**2) == 0
        central = np.hypot(mean(x), mean(z)) < EYE_OFF_AXIS
        kinds[within & central & (height > ROUND**2 * width)] = kind

    face = anatomy.importance > 0.5
    wins = np.bincount(owners[closest(fitted[face], samples)[1]], anatomy.areas[face], count)
    kinds[wins >= min(SKIN_SHARE * wins.sum(), wins.max())] = Kind.SKIN
    return kinds
