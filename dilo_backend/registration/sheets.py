"""Capes, brims and shields: wide, thin surfaces that would draw a model's limbs to themselves."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from dilo_backend.registration.match import NORMAL_LENGTH
from dilo_backend.registration.prepare import Surface

# Lengths are for a surface of area one. These samples lie about 0.011 apart.
PROBES = 8000
# A sample is on something thin when one that faces the other way lies this near a point this far behind it.
DEPTH, NEAR = 0.008, 0.022
# Hands are thin too, but fill less than this share of both faces of a disc of this radius.
DISC, FILL = 0.14, 0.3
# A sheet's rounded edge goes with it.
RIM = 0.03
# What is mostly sheets, as a bird is, is not wearing them.
MIN_SHARE, MAX_SHARE = 0.02, 0.55


def without_sheets(surface: Surface) -> Surface | None:
    """The surface less its sheets, centred and scaled anew; None if it wears none."""
    points, normals = surface.points[:PROBES], surface.normals[:PROBES]
    behind = np.hstack([points - DEPTH * normals, -NORMAL_LENGTH * normals])
    thin = points[KDTree(np.hstack([points, NORMAL_LENGTH * normals])).query(behind)[0] < NEAR]
    area_around = KDTree(thin).query_ball_point(thin, DISC, return_length=True) / len(points)
    sheets = thin[area_around > FILL * 2 * np.pi * DISC**2]
    kept = np.isinf(KDTree(sheets).query(surface.points, distance_upper_bound=RIM)[0])
    if not MIN_SHARE < 1 - kept.mean() < MAX_SHARE:
        return None
    centre, size = surface.points[kept].mean(0), float(np.sqrt(kept.mean()))
    return replace(
        surface,
        centre=surface.centre + centre * surface.size,
        size=surface.size * size,
        points=(surface.points[kept] - centre) / size,
        normals=surface.normals[kept],
        triangles=surface.triangles[kept],
        barycentric=surface.barycentric[kept],
    )
