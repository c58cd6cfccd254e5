"""Where a stylised face lies and how it is warped, from the finder's landmarks and the user's."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from dilo_backend.geometry.fields import closest, lengths, ramp
from dilo_backend.model.face_finder import PLACES, named, spread_of
from dilo_backend.registration.face.anatomy import Anatomy
from dilo_backend.registration.face.sight import Sight
from dilo_backend.registration.face.skin import Pins
from dilo_backend.registration.face.style import Style

# Nothing marks the middle of a cheek or a forehead, which lie best where the features around them put them.
FEATURES = np.setdiff1d(np.arange(len(PLACES)), [*named("cheek"), *named("forehead")])
# An eyeball reaches this far behind the lids, and grows in depth as it does in width.
EYE_DEPTH = 30.0
# Eyes that are wider or higher than the average's by more than these factors are beyond the face model.
LIFELIKE_EYES = (1.25, 1.8)
# What a landmark of the finder's and one of the user's count for, beside all of the skin.
SEEN_WEIGHT, GIVEN_WEIGHT = 0.002, 0.2
# The user's landmarks overrule the finder's within this distance, and all of them if they differ by the second.
OVERRULED, CONTRADICTED = 20.0, 25.0
# Without the finder's word, each eye and the mouth need two landmarks within this distance of their edges.
MARKED = 10.0
# Lids end between these distances from their edges.
LIDS = (25.0, 8.0)


@dataclass(frozen=True)
class Guide:
    """The user's landmarks: their `points` (L, 3) on a surface, and their `places` (L, 3) on the average head."""

    points: np.ndarray
    places: np.ndarray


@dataclass(frozen=True)
class Outline:
    """A face's space, `(points - origin) @ linear`, its style there, and what holds the template in the plain face.

    A style that is the finder's alone comes with its `landmarks` (K, 3), which may yet be improved.
    """

    origin: np.ndarray
    linear: np.ndarray
    style: Style
    pins: Pins | None = None
    landmarks: np.ndarray | None = None


def seen_outline(anatomy: Anatomy, sight: Sight) -> Outline:
    usual = anatomy.vertices[anatomy.landmarks]
    linear = sight.axes * spread_of(usual) / spread_of(sight.landmarks @ sight.axes)
    origin = sight.landmarks.mean(0) - usual.mean(0) @ np.linalg.inv(linear)
    own = (sight.landmarks - origin) @ linear
    pins = Pins(anatomy.landmarks[FEATURES], usual[FEATURES], np.full(len(FEATURES), SEEN_WEIGHT))
    return Outline(origin, linear, style_of(anatomy, own), pins, own)


def style_of(anatomy: Anatomy, landmarks: np.ndarray) -> Style:
    """Return the style that takes a face's landmarks (K, 3) to the average head's."""
    usual = anatomy.vertices[anatomy.landmarks]
    knots, goals = [landmarks[FEATURES]], [usual[FEATURES]]
    for eye in (named(side, "eye") for side in ("left", "right")):
        behind = np.array([0, EYE_DEPTH, 0])
        knots.append(landmarks[eye].mean(0) + behind * np.ptp(landmarks[eye, 0]) / np.ptp(usual[eye, 0]))
        goals.append(usual[eye].mean(0) + behind)
    return Style().through(np.vstack(knots), np.vstack(goals))


def stretch_of(anatomy: Anatomy, points: np.ndarray) -> np.ndarray:
    """Return the stretch (V, 3, 3) at the points of a template that lies on a face. Lids have that of their eye."""
    stretch = style_of(anatomy, points[anatomy.landmarks]).stretch(points)
    for eye in (anatomy.landmarks[named(side, "eye")] for side in ("left", "right")):
        width, _, height = np.ptp(points[eye], axis=0) / np.ptp(anatomy.vertices[eye], axis=0)
        nearness = ramp(closest(anatomy.vertices, anatomy.vertices[eye])[0], *LIDS)
        stretch += nearness[:, None, None] * (np.diag([width, width, height]) - stretch)
    return stretch


def has_lifelike_eyes(anatomy: Anatomy, sight: Sight) -> bool:
    eye, usual, own = named("left", "eye"), anatomy.vertices[anatomy.landmarks], sight.landmarks @ sight.axes
    ratios = np.ptp(own[eye, ::2], axis=0) / np.ptp(usual[eye, ::2], axis=0) * spread_of(usual) / spread_of(own)
    return bool((ratios < LIFELIKE_EYES).all())


def guided_outline(anatomy: Anatomy, guide: Guide, seen: Outline | None) -> Outline | None:
    """Return the outline that obeys the user's landmarks, if they or the finder tell where eyes and mouth are."""
    vertices = np.flatnonzero(anatomy.visible)[closest(guide.places, anatomy.vertices[anatomy.visible])[1]]
    pins = Pins(vertices, anatomy.vertices[vertices], np.full(len(vertices), GIVEN_WEIGHT))
    usual = anatomy.vertices[anatomy.landmarks]
    if seen and seen.pins:
        own = seen.style.plain((guide.points - seen.origin) @ seen.linear)
        if lengths(own - guide.places).max() < CONTRADICTED:
            kept = closest(seen.pins.goals, guide.places)[0] > OVERRULED
            held = seen.pins.goals[kept]
            style = seen.style.through(np.vstack([own, held]), np.vstack([guide.places, held]))
            both = (np.concatenate([new, old[kept]]) for new, old in zip(pins, seen.pins, strict=True))
            return Outline(seen.origin, seen.linear, style, Pins(*both))
    edges = (usual[named(*words)] for words in (("left", "eye"), ("right", "eye"), ("lips",)))
    if any((closest(guide.places, each)[0] < MARKED).sum() < 2 for each in edges):
        return None
    own, goals = guide.points - guide.points.mean(0), guide.places - guide.places.mean(0)
    if not own.any():
        return None
    linear = Rotation.align_vectors(own, goals)[0].as_matrix() * np.linalg.norm(goals) / np.linalg.norm(own)
    origin = guide.points.mean(0) - guide.places.mean(0) @ np.linalg.inv(linear)
    return Outline(origin, linear, Style().through((guide.points - origin) @ linear, guide.places), pins)
