"""Carry an expression from one head to another, each held by its skull."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from dilo_backend.geometry.correspondence import Correspondence, Lookup
from dilo_backend.geometry.fields import lengths, mixed, ramp
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.registration.face.anatomy import EYES, JAW, LID, TONGUE, Kind
from dilo_backend.transfer.face.chart import Chart
from dilo_backend.transfer.face.contact import Contact
from dilo_backend.transfer.face.eyes import Eye
from dilo_backend.transfer.face.jaw import Jaw
from dilo_backend.transfer.face.lids import Lid
from dilo_backend.transfer.face.painted import PaintedEye

# What has no counterpart within the first distance follows it less, and from the second only the jaw.
MATCHED, UNMATCHED = 10.0, 30.0
# A blink stretches a lid threefold, and with it any unevenness of the match.
LID_BLUR = 1.5
# Lashes and hair are held by what lies within about this of their closest approach to the skin.
ROOT = 0.7


class Expression:
    """Takes moves (T, V, 3) of the source's welded vertices to the target's."""

    def __init__(self, source: Chart, target: Chart) -> None:
        self.source, self.target = source, target
        skin = target.having(Kind.SKIN)
        self.to_skin, gaps = _counterparts(source, target, Kind.SKIN, skin)
        self.matched = ramp(gaps, UNMATCHED, MATCHED).astype(np.float32)

        self.jaw = Jaw(source, target)
        self.on_jaw = target.traits[:, JAW] * np.where(skin, 1 - self.matched, target.having(Kind.MOUTH))
        self.jawed = np.flatnonzero(self.on_jaw > 1e-3)
        self.lower_teeth = np.flatnonzero(target.teeth & (target.traits[:, JAW] > 0.5))
        self.to_tongue = None
        if source.tongue.any() and target.tongue.any():
            self.to_tongue = _counterparts(source, target, Kind.MOUTH, target.tongue)[0]

        anatomy = target.face.anatomy
        self.contacts = [Contact(opening, source, target) for opening in (anatomy.lips, *anatomy.lids)]
        self.lids = [Lid(contact, target) for contact in self.contacts[1:] if len(contact.columns) > 1]
        self.painted = {
            number: PaintedEye(target, lid)
            for number, lid in enumerate(anatomy.lids)
            if self.contacts[1 + number].is_painted
        }
        self.eyes = {kind: Eye(target, kind) for kind in EYES if target.having(kind).any()}
        self.source_eyes = {kind: Eye(source, kind) for kind in self.eyes if source.having(kind).any()}
        self.worn = np.flatnonzero(target.having(Kind.WORN))
        if len(self.worn):
            self.to_worn = _roots(target)

    def __call__(self, given: np.ndarray) -> np.ndarray:
        source, target, source_moves = self.source, self.target, self.source.unstyled(given)
        moves = self.to_skin(source_moves) * self.matched[:, None]
        source_jaw, jaw = self.jaw(source_moves)
        moves[:, self.jawed] += self.on_jaw[self.jawed, None] * jaw.moves(target.plain[self.jawed])
        if self.to_tongue:
            beyond_jaw, tongue = np.zeros_like(source_moves), source.tongue
            beyond_jaw[:, tongue] = source_moves[:, tongue] - source_jaw.moves(source.plain[tongue])
            moves += ramp(target.traits[:, TONGUE, None], 0.5, 1) * self.to_tongue(beyond_jaw)
        moves = target.styled(moves)
        if target.stretch is not None and len(teeth := self.lower_teeth):
            points = target.vertices[teeth]
            moves[:, teeth] = Rigid.fitted(points, moves[:, teeth], np.ones(len(teeth))).moves(points)
        _, *closures = (contact.correct(source_moves, moves) for contact in self.contacts)
        for lid in self.lids:
            lid.iron(moves)
        for kind, eye in self.eyes.items():
            gaze, closure = Rigid.still(len(moves)), closures[EYES.index(kind)]
            if source_eye := self.source_eyes.get(kind):
                gaze, closure = source_eye.gaze(given), np.maximum(closure, source_eye.front.hidden(given))
            eye.move(moves, gaze, closure)
        for number, painted in self.painted.items():
            painted.hold(moves, closures[number])
        if len(self.worn):
            moves[:, self.worn] = mixed(self.to_worn, moves)
        for number, painted in self.painted.items():
            painted.fold(moves, closures[number])
        return moves


def _counterparts(
    source: Chart, target: Chart, kind: Kind, chosen: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    """What reads moves of the source's pieces of one kind at the target's chosen vertices, and the gaps (W,)."""
    source_face, target_face = source.face, target.face
    if source_face.mesh.topology == target_face.mesh.topology:
        own = source_face.welded_numbers[target_face.firsts]
        # Two triangle soups can have equal faces and nothing else in common.
        if np.median(lengths(source.places[own] - target.places)) < MATCHED:
            return lambda moves: moves[:, own] * (chosen & (own >= 0))[:, None], np.zeros(len(own))
    pins = np.stack([each.welded_numbers[each.mesh.landmarks] for each in (source_face, target_face)], 1)
    lookup, blur = Lookup(source.keys, source.faces_of(kind)), LID_BLUR * ramp(target.traits[:, LID], 0, 0.3)
    found = Correspondence(lookup, target_face.clusters, target.keys, chosen, pins[(pins >= 0).all(1)], blur)
    return found, found.gaps


def _roots(head: Chart) -> sparse.csr_array:
    """Reads the skin where each vertex of what the head wears grows from it."""
    clusters, skin = head.face.clusters, Lookup(head.vertices, head.faces_of(Kind.SKIN))
    worn = clusters.means @ head.having(Kind.WORN) > 0.5
    gaps, least = np.zeros(clusters.count), np.full(clusters.pieces.max() + 1, np.inf)
    gaps[worn] = skin(clusters.centres[worn], candidates=1).gaps
    np.minimum.at(least, clusters.pieces, gaps)
    masses = clusters.areas / (1 + (gaps - least[clusters.pieces]) / ROOT) ** 6
    roots = clusters.interpolation @ clusters.spread(masses[:, None] * clusters.centres, masses, clusters.cell / 2)
    return skin(roots[head.having(Kind.WORN)]).matrix
