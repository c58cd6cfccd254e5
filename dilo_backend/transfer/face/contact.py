"""Lids and lips close on the target exactly as far as on the source, however wide either is at rest."""

import numpy as np
from scipy import sparse

from dilo_backend.geometry.fields import closest, lengths, mixed, ramp
from dilo_backend.geometry.graph import unique_edges
from dilo_backend.registration.face.anatomy import JAW, Kind, Opening
from dilo_backend.transfer.face.chart import Chart

# An edge is looked for this far around the model's, and depth counts this much against reaching furthest.
WINDOW, DEPTH_COST = 6.0, 0.3
# Edges that are closer than this at rest need this much motion to count as closing.
NARROW = 2.0
# A correction fades between these distances from the edges, and within the last beyond their ends.
NEAR, FAR, END = 4.0, 16.0, 4.0
# Lids that are all but shut, to between these shares, shut fully: with this overlap, so that no white shows.
SHUT, OVERLAP = (0.7, 0.9), 0.4
# Neighbouring columns share their corrections over this distance.
BLEND = 1.8
# A correction exceeds the difference between the two openings by no more than this.
SLACK = 2.5
# Lids whose edges are less than this share of the model's apart have no opening between them.
UNBROKEN = 0.4


class Contact:
    """Compares an opening on both heads, in upright sections through it."""

    def __init__(self, opening: Opening, source: Chart, target: Chart) -> None:
        sections = [_Sections(head, opening) for head in (source, target)]
        found = sections[0].found & sections[1].found
        self.readers = [[edge[found] for edge in each.readers] for each in sections]
        self.source_gap, self.target_gap = (
            (upper - lower) @ head.vertices for (upper, lower), head in zip(self.readers, (source, target), strict=True)
        )
        # The source's gap and moves are compared as a plain face has them, in the target's proportions.
        own, self.stretch = (_stretch(*each) for each in zip((source, target), self.readers, strict=True))
        self.source_gap = np.einsum("ci,cij->cj", self.source_gap, np.linalg.pinv(own) @ self.stretch)
        self.columns, self.touching = opening.columns[found], opening.touching
        self.is_painted = sections[1].is_painted
        if not found.any():
            return

        nearness = ramp(closest(target.places, opening.edges.reshape(-1, 3))[0], FAR, NEAR)
        self.around = np.flatnonzero((nearness > 0) & target.having(Kind.SKIN))
        x = target.places[self.around, :1]
        across = np.exp(-np.square((x - self.columns) / BLEND) / 2) + 1e-30
        across *= ramp(np.abs(x - self.columns).min(1, keepdims=True), END + BLEND, BLEND) / across.sum(
            1, keepdims=True
        )
        lowness = _lowness(opening, target.places, target.traits)
        top, bottom = (edge @ lowness for edge in self.readers[1])
        below = ramp((lowness[self.around, None] - top) / np.maximum(bottom - top, 1e-6), 0.2, 0.8)
        self.weights = (np.stack([1 - below, below]) * across * nearness[self.around, None]).astype(np.float32)

    def correct(self, source_moves: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Add to the target's `moves` (T, W, 3) where it moves already, and return how far (T,) the opening closes.

        The source's moves are unstyled.
        """
        if not len(self.columns):
            return np.zeros(len(moves))
        opened = np.subtract(*(mixed(edge, source_moves) for edge in self.readers[0]))
        opened = np.einsum("tci,cij->tcj", opened, self.stretch)
        upper, lower = (mixed(edge, moves) for edge in self.readers[1])
        closure = (-opened[..., 2] / np.maximum(self.source_gap[:, 2], NARROW)).clip(0, 1)
        wider = self.target_gap - self.source_gap
        needed = opened - closure[..., None] * wider - (upper - lower)
        slack = lengths(wider) + SLACK
        if not self.touching:
            left = self.target_gap[:, 2] + (needed + upper - lower)[..., 2]
            needed[..., 2] -= (left + OVERLAP) * ramp(closure, *SHUT)
        needed *= np.minimum(1, slack / (lengths(needed) + 1e-9))[..., None]
        travels = lengths(upper), lengths(lower)
        near = moves.take(self.around, 1)
        own = lengths(near)
        for sign, travel, weights in zip((1, -1), travels, self.weights, strict=True):
            share = travel / (travels[0] + travels[1] + 1e-9)
            following = (own / (travel @ weights.T / (weights.sum(1) + 1e-9) + 1e-9)).clip(0, 1)
            near += following[..., None] * (weights @ (sign * share[..., None] * needed).astype(np.float32))
        moves[:, self.around] = near
        return np.median(closure, axis=1)


def _stretch(head: Chart, readers: list[sparse.csr_array]) -> np.ndarray:
    """A head's stretch (C, 3, 3) between two edges."""
    between = (readers[0] + readers[1]) / 2
    if head.stretch is None:
        return np.tile(np.eye(3, dtype=np.float32), (between.shape[0], 1, 1))
    return (between @ head.stretch.reshape(-1, 9)).reshape(-1, 3, 3)


def _lowness(opening: Opening, places: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """A measure that grows from the upper edge to the lower. Lips touch, so height would not tell them apart."""
    return traits[:, JAW] if opening.touching else -places[:, 2]


class _Sections:
    """`readers` (C, V) for the upper and lower edge in each of an opening's columns, and where both were `found`."""

    def __init__(self, head: Chart, opening: Opening) -> None:
        self.readers, self.is_painted = self._edges(head, opening, painted=False), False
        if not opening.touching and head.stretch is not None:
            gaps, usual = (self.readers[0] - self.readers[1]) @ head.places[:, 2], np.subtract(*opening.edges[..., 2])
            if gaps.sum() < UNBROKEN * usual.sum():
                self.readers, self.is_painted = self._edges(head, opening, painted=True), True
        self.found = (self.readers[0].sum(1) > 0) & (self.readers[1].sum(1) > 0)

    @staticmethod
    def _edges(head: Chart, opening: Opening, painted: bool) -> list[sparse.csr_array]:
        """The edges where the skin ends, or on a `painted` eye where the landmarks have them."""
        places, usual = head.plain if painted else head.places, opening.edges
        faces = head.faces_of(Kind.SKIN)
        near = lengths(places - usual.mean((0, 1))) < np.ptp(opening.columns) + WINDOW
        edges = unique_edges(faces[near[faces].any(1)])
        divide = _lowness(opening, usual.mean(0), opening.traits.mean(0))
        lowness = _lowness(opening, places, head.traits)
        readers = [sparse.lil_array((len(opening.columns), len(places)), dtype=np.float32) for _ in range(2)]
        for column, x in enumerate(opening.columns):
            ends = places[edges, 0] - x
            crossing = (ends[:, 0] < 0) != (ends[:, 1] < 0)
            cut, weights = edges[crossing], np.abs(ends[crossing, ::-1])
            weights /= weights.sum(1, keepdims=True)
            cuts, heights, low = (
                np.einsum("ek,ek...->e...", weights, each[cut]) for each in (places, head.vertices[:, 2], lowness)
            )
            for sign, reader, (_, y, z) in zip((1, -1), readers, usual[:, column], strict=True):
                allowed = (sign * (divide[column] - low) > 0) & (np.hypot(cuts[:, 1] - y, cuts[:, 2] - z) < WINDOW)
                if allowed.any():
                    # Behind the corners of an eye the socket's wall runs right through, so lids are taken in front.
                    depths = np.abs(cuts[:, 1] - y) if opening.touching else 2 * cuts[:, 1]
                    costs = np.abs(cuts[:, 2] - z) if painted else sign * heights + DEPTH_COST * depths
                    best = np.where(allowed, costs, np.inf).argmin()
                    reader[column, cut[best]] = weights[best]
        return [sparse.csr_array(reader) for reader in readers]
