"""A clip's offsets from rest, held as the motion of parts, so that a long shot never needs every frame's vertices."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

# Vertices are worked on in about so many blocks, of a size between these. Neighbours share most of their rows.
BLOCKS, MIN_BLOCK, MAX_BLOCK = 150, 32, 1024
# Vertices times frames in a block: they stay in the cache.
BLOCK = 250_000
# Neighbours are found on a grid with two to the power of this many cells along each side.
GRID_BITS = 5


@dataclass(frozen=True, eq=False)
class Term:
    """The first V vertices' offsets, each a sum of some `rows` (V, N) of a `table` (Q, 3, T) with `weights`."""

    rows: np.ndarray
    weights: np.ndarray
    table: np.ndarray

    @staticmethod
    def skinning(
        rest: np.ndarray, joints: np.ndarray, parts: np.ndarray, weights: np.ndarray, poses: np.ndarray
    ) -> "Term":
        """Return linear blend skinning by parts (V, N). Their `poses` (T, P, 3, 4) are a rotation and a joint."""
        table = (poses - np.insert(np.tile(np.eye(3, dtype=np.float32), (len(joints), 1, 1)), 3, joints, 2)).T
        arms = np.ones((*parts.shape, 4), np.float32)
        np.subtract(rest[:, None], joints.take(parts, 0), out=arms[..., :3])
        arms *= weights[..., None]
        rows = 4 * parts[..., None] + np.arange(4, dtype=parts.dtype)
        table = table.transpose(2, 0, 1, 3).reshape(-1, 3, len(poses))
        return Term(rows.reshape(len(rest), -1), arms.reshape(len(rest), -1), table)

    def restricted(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the dense weights (V, C) of some vertices on the rows (C, 3, T) that they use."""
        rows, weights = self.rows.take(vertices, 0, mode="clip"), self.weights.take(vertices, 0, mode="clip")
        weights[vertices >= len(self.rows)] = 0
        is_used = np.zeros(len(self.table), bool)
        is_used[rows] = True
        used, places = np.flatnonzero(is_used), np.empty(len(self.table), int)
        places[used] = np.arange(len(used))
        cells = places[rows] + len(used) * np.arange(len(rows))[:, None]
        dense = np.bincount(cells.ravel(), weights.ravel(), len(rows) * len(used))
        return dense.astype(np.float32).reshape(len(rows), -1), self.table[used]


@dataclass(frozen=True, eq=False)
class Block:
    """Some `vertices` (V,) with their frames as `rows` (V, 3, T), or as `weights` (V, C) on fewer (C, 3, T)."""

    vertices: np.ndarray
    rows: np.ndarray
    weights: np.ndarray | None = None

    def expanded(self, rows: np.ndarray) -> np.ndarray:
        """Return the vertices' values (V, 3, N), for those (C, 3, N) of the block's rows under any linear map."""
        if self.weights is None:
            return rows
        return (self.weights @ rows.reshape(len(rows), -1)).reshape(len(self.weights), *rows.shape[1:])

    def longest(self, rows: np.ndarray, beyond: float) -> np.ndarray:
        """Return each vertex's longest (V,) of its `expanded` vectors. Those not `beyond` a length may be missed."""
        if self.weights is not None:
            # The triangle inequality, about the middle of the weights, clears most frames for all vertices at once.
            low, high = self.weights.min(0), self.weights.max(0)
            middle = np.tensordot((low + high) / 2, rows, 1)[None]
            rows = rows[..., _lengths(middle)[0] + (high - low) / 2 @ _lengths(rows) > beyond]
        return _lengths(self.expanded(rows)).max(1, initial=0)


class Offsets:
    """T frames of W vertices' offsets: the sum of some terms, and of `values` (T, W, 3) where vertices have their own.

    `amplitude` (W,) is the largest coordinate among a vertex's values.
    """

    def __init__(self, count: int, width: int) -> None:
        self.count, self.width, self.terms = count, width, list[Term]()
        self.values: np.ndarray | None = None
        self.amplitude = np.zeros(width, np.float32)
        self._places = np.arange(width)

    @staticmethod
    def of(values: np.ndarray) -> "Offsets":
        offsets = Offsets(*values.shape[:2])
        offsets.values, offsets.amplitude = values, np.abs(values).max(0).max(1)
        return offsets

    def add(self, frames: slice, vertices: slice, values: np.ndarray) -> None:
        """Add to the values of a run of frames and vertices."""
        if self.values is None:
            self.values = np.zeros((self.count, self.width, 3), np.float32)
        peaks = np.zeros(values.shape[1:], np.float32)
        for own, added in zip(self.values[frames, vertices], values, strict=True):
            own += added
            np.maximum(peaks, np.abs(own), out=peaks)
        for each in peaks.T:
            np.maximum(self.amplitude[vertices], each, out=self.amplitude[vertices])

    def add_terms(self, terms: list[Term], rest: np.ndarray) -> None:
        """Add terms for the first vertices, which are at `rest` (V, 3)."""
        self.terms += terms
        self._places[: len(rest)] = _z_order(rest)

    @property
    def moving(self) -> np.ndarray:
        """Marks the vertices (W,) that may leave their place."""
        marks = self.amplitude > 0
        for term in self.terms:
            marks[: len(term.rows)] |= term.table.any()
        return marks

    def frame(self, number: int) -> np.ndarray:
        """Return one frame (W, 3)."""
        frame = np.zeros((self.width, 3), np.float32) if self.values is None else self.values[number].copy()
        for term in self.terms:
            table = term.table[:, :, number].copy()
            for start in range(0, len(term.rows), MAX_BLOCK):
                some = slice(start, min(start + MAX_BLOCK, len(term.rows)))
                frame[some] += (term.weights[some, None] @ table.take(term.rows[some], 0))[:, 0]
        return frame

    def blocks(self, vertices: np.ndarray) -> Iterator[Block]:
        """Yield the frames of some vertices, with neighbours together."""
        size = BLOCK // self.count + 1
        if self.terms:
            size = max(min(len(vertices) // BLOCKS, 16 * size, MAX_BLOCK), MIN_BLOCK)
        vertices = vertices[self._places[vertices].argsort(kind="stable")]
        for start in range(0, len(vertices), size):
            yield self._block(vertices[start : start + size])

    def gathered(self, vertices: np.ndarray) -> Generator[None, None, np.ndarray]:
        """Return the frames (T, V, 3) of some vertices, which are all different."""
        if self.values is not None and not self.terms:
            return self.values.take(vertices, 1)
        frames, columns = np.empty((self.count, len(vertices), 3), np.float32), np.empty(self.width, int)
        columns[vertices] = np.arange(len(vertices))
        for block in self.blocks(vertices):
            frames[:, columns[block.vertices]] = block.expanded(block.rows).transpose(2, 0, 1)
            yield
        return frames

    def whole(self) -> Generator[None, None, np.ndarray]:
        """Return all frames (T, W, 3), perhaps as the `values` themselves."""
        if self.values is not None and not self.terms:
            return self.values
        return (yield from self.gathered(np.arange(self.width)))

    def _block(self, vertices: np.ndarray) -> Block:
        has_values = self.values is not None and self.amplitude[vertices].any()
        if self.terms:
            weights, rows = zip(*(term.restricted(vertices) for term in self.terms), strict=True)
            block = Block(vertices, np.concatenate(rows), np.hstack(weights))
            if len(block.rows) < len(vertices) and not has_values:
                return block
            frames = block.expanded(block.rows)
        else:
            frames = np.zeros((len(vertices), 3, self.count), np.float32)
        if self.values is not None and has_values:
            frames += self.values.take(vertices, 1).transpose(1, 2, 0)
        return Block(vertices, frames)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    """Return the lengths (V, T) of vectors (V, 3, T)."""
    return np.sqrt(np.einsum("vit,vit->vt", vectors, vectors))


def _z_order(points: np.ndarray) -> np.ndarray:
    """Return the places (V,) of points (V, 3) along Morton's curve, on which neighbours are mostly near each other."""
    columns = np.ascontiguousarray(points.T)
    columns = columns - columns.min(1, keepdims=True)
    x, y, z = (columns * ((2**GRID_BITS - 1) / (columns.max() or 1))).astype(int)
    spread = np.array([int(f"{cell:b}", 8) for cell in range(2**GRID_BITS)])
    return 4 * spread[x] + 2 * spread[y] + spread[z]
