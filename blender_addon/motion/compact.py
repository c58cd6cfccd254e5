"""Express many frames as blends of few shape keys."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from .offsets import BLOCK, Offsets

# The weights are fitted on a sample of the vertices, which those that miss the tolerance then join.
SAMPLE, ADDED = 400, 200
# A large mesh is first checked on this many vertices, which finds most such misses for a fraction of the work.
POOL = 3000
# The sample aims inside the tolerance, so that the vertices between its own pass too; further after each miss.
AIM, TIGHTENING = 0.88, 0.99
# New keys, as a share of those there are: while the worst miss is over `FAR` tolerances, and from there on.
FAST_GROWTH, SLOW_GROWTH, FAR = 0.25, 0.03, 3.0
# Near the tolerance, a shift of importance often does what a new key would: keys are added once in so many rounds.
PATIENCE = 3
# How quickly the frames and vertices that miss most gain importance. Faster, and the fit swings between them.
EMPHASIS = 0.4
# A vertex that just misses is refined alone: steps against its worst frames, if at most this share of all need that.
REFINABLE, REFINING_ROUNDS, REFINING_AIM, MAX_STRIDE = 0.2, 30, 0.85, 20
# On a small mesh the keyframes outweigh the keys. Wider gaps between them would flatten a breath.
MAX_GAP, THINNING_BLOCK = 4, 200
# What a .blend file spends on a vertex of a key, and on a keyframe.
VERTEX_BYTES, KEYFRAME_BYTES = 12, 72
# The most morph targets of one mesh that Filament takes, and that WebGL 2 has texture layers for everywhere.
MAX_MORPH_TARGETS = 256
# Poses within this share of the tolerance are one. They are first compared on so many vertices.
REPEAT, PROBES = 0.25, 64


@dataclass
class Blend:
    """Keys' offsets (K, W, 3), and their weights (T, K) on each frame. Without weights, each frame is a key.

    The weights that are `between` (T, K) their neighbours in time lie on a straight line, and need no keyframes.
    """

    shapes: np.ndarray
    weights: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    between: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), bool))

    def drop_shapes(self) -> None:
        """Free the keys' offsets, and keep their number and their weights."""
        self.shapes = self.shapes[:, :0].copy()

    def curve(self, key: int, frames: slice) -> np.ndarray:
        """Return a key's weights on some frames, with NaN where no keyframe is needed."""
        if not self.weights.size:
            return (np.arange(frames.start, frames.stop) == key).astype(np.float32)
        values = self.weights[frames, key].copy()
        values[1:-1][self.between[frames, key][1:-1]] = np.nan
        return values


def probed(offsets: Offsets) -> Generator[None, None, np.ndarray]:
    """Return the frames (T, V, 3) of a pool of the vertices that move, in a random order."""
    moving = np.flatnonzero(offsets.moving)
    return (yield from offsets.gathered(np.random.default_rng(0).choice(moving, min(len(moving), POOL), replace=False)))


def compacted(offsets: Offsets, pool: np.ndarray, tolerance: float) -> Generator[None, None, Blend | None]:
    """Return few keys that blend to within `tolerance` of all frames, unless a key per frame would be smaller.

    `pool` is what `probed` gives. Coincident vertices stay so, as all share the weights.
    """
    count, width = offsets.count, offsets.width
    affordable = count * width * VERTEX_BYTES // (width * VERTEX_BYTES + count * KEYFRAME_BYTES)
    if not pool.size:
        return Blend(np.zeros((0, width, 3), np.float32))
    fit, aim = _MinimaxFit(pool[:, :SAMPLE]), AIM * tolerance
    pools = [Offsets.of(pool)] if offsets.moving.sum() > 2 * POOL else []
    for checked in (*pools, offsets):
        while True:
            while not fit.improve(aim):
                if fit.weights.shape[1] > affordable:
                    return None
                yield
            weights, between = yield from fit.thinned(_in_pose_basis(fit.weights), aim)
            shapes, misses = yield from _shapes(checked, weights, fit.solver(weights), tolerance)
            blend = Blend(shapes, weights, np.broadcast_to(between[:, None], weights.shape))
            if not len(failed := np.flatnonzero(misses > tolerance)):
                break
            if pools and checked is offsets and len(failed) <= ADDED:
                residual = (yield from offsets.gathered(failed)) - _blended(weights, shapes[:, failed])
                return _joined(blend, (yield from _patch(residual, aim)), failed)
            failed = np.argsort(-misses)[: np.count_nonzero(misses > aim)]
            fit.join((yield from checked.gathered(failed[:: -(-len(failed) // ADDED)])))
            aim *= TIGHTENING
    return blend


def key_poses(offsets: np.ndarray, tolerance: float) -> tuple[list[int], np.ndarray]:
    """Return which frames of (T, W, 3) to keep as keys, and weights (T, K) from 0 to 1, two at most on each frame.

    Ramer-Douglas-Peucker on the path through pose space, with the largest miss of a vertex as the distance.
    A pose that comes again shares its key, and the rest pose needs none.
    """
    # Sharing a key adds its error to that of the blend.
    repeat, tolerance = REPEAT * tolerance, (1 - REPEAT) * tolerance
    kept, shares, pending = {0, len(offsets) - 1}, np.zeros(len(offsets), np.float32), [(0, len(offsets) - 1)]
    while pending:
        first, last = pending.pop()
        if last - first > 1:
            shares[first + 1 : last], misses = _along(offsets[first], offsets[last], offsets[first + 1 : last])
            if misses.max() > tolerance:
                kept.add(worst := first + 1 + int(misses.argmax()))
                pending += [(first, worst), (worst, last)]
    poses, weights = list[int](), np.zeros((len(offsets), len(kept)), np.float32)
    probes = offsets[:, :: offsets.shape[1] // PROBES + 1]
    for frame in sorted(kept):
        if _squares(offsets[frame]).max() > repeat**2:
            near = np.flatnonzero(_squares(probes[poses] - probes[frame]).max(1) <= repeat**2)
            same = (key for key in near if _squares(offsets[poses[key]] - offsets[frame]).max() <= repeat**2)
            if (key := next(same, len(poses))) == len(poses):
                poses.append(frame)
            weights[frame, key] = 1
    for first, last in pairwise(sorted(kept)):
        between = slice(first + 1, last)
        weights[between] = weights[first] + shares[between, None] * (weights[last] - weights[first])
    return poses, weights[:, : len(poses)]


def _along(start: np.ndarray, end: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far from `start` to `end` (W, 3) each frame (T, W, 3) is nearest, and its largest miss there."""
    line, shares, misses = end - start, np.empty(len(frames), np.float32), np.empty(len(frames), np.float32)
    length = float(np.square(line).sum()) or 1
    for block in _blocks(len(frames), len(line)):
        moved = frames[block] - start
        shares[block] = (moved.reshape(len(moved), -1) @ line.ravel() / length).clip(0, 1)
        misses[block] = np.sqrt(_squares(moved - shares[block, None, None] * line).max(1))
    return shares, misses


def _patch(residual: np.ndarray, tolerance: float) -> Generator[None, None, Blend]:
    """Return extra keys for the residual (T, N, 3) of a few vertices, which saves refitting a large mesh."""
    fit = _MinimaxFit(residual)
    while not fit.improve(tolerance):
        yield
    weights = _in_pose_basis(fit.weights)
    return Blend(_blended(fit.solver(weights), residual), weights, np.zeros(weights.shape, bool))


def _joined(blend: Blend, patch: Blend, vertices: np.ndarray) -> Blend:
    shapes = np.zeros((len(blend.shapes) + len(patch.shapes), *blend.shapes.shape[1:]), np.float32)
    shapes[: len(blend.shapes)], shapes[len(blend.shapes) :, vertices] = blend.shapes, patch.shapes
    return Blend(shapes, np.hstack([blend.weights, patch.weights]), np.hstack([blend.between, patch.between]))


class _MinimaxFit:
    """A low-rank fit by alternating, iteratively reweighted least squares, which approaches the minimax error.

    On long clips that takes about six keys for every ten principal components that the same tolerance would need.
    """

    def __init__(self, sample: np.ndarray) -> None:
        self.random = np.random.default_rng(0)
        self.sample = np.ascontiguousarray(sample.transpose(0, 2, 1))
        self.frame_importance, self.vertex_importance = (np.ones(count, np.float32) for count in sample.shape[:2])
        self.weights = np.zeros((len(sample), 0), np.float32)
        self.residual, self.growth, self.rounds = self.sample, 1, 0

    def join(self, vertices: np.ndarray) -> None:
        self.sample = np.concatenate([self.sample, vertices.transpose(0, 2, 1)], 2)
        importance = np.full(vertices.shape[1], np.quantile(self.vertex_importance, 0.9), np.float32)
        self.vertex_importance, self.rounds = np.concatenate([self.vertex_importance, importance]), 0

    def solver(self, weights: np.ndarray) -> np.ndarray:
        """Return the matrix (K, T) that solves for the keys of any vertices, from their frames."""
        return _least_squares(weights, self.frame_importance)

    def improve(self, tolerance: float) -> bool:
        """Take one iteration, and return whether the sample is within the tolerance."""
        flat = self.sample.reshape(len(self.sample), -1)
        if self.growth:
            self.weights = np.hstack([self.weights, self._missing(self.growth)])
        shapes = self.solver(self.weights) @ flat
        weights = flat @ _least_squares(shapes.T, np.tile(self.vertex_importance, 3)).T
        self.weights = np.linalg.qr(weights)[0]
        self.residual = self.sample - (self.weights @ (self.solver(self.weights) @ flat)).reshape(self.sample.shape)
        squares = np.einsum("tiv,tiv->tv", self.residual, self.residual)
        worst = float(np.sqrt(squares.max()))
        self.growth, self.rounds = 0, self.rounds + 1
        if worst <= tolerance:
            return True
        if worst > FAR * tolerance or self.rounds % PATIENCE == 0:
            self.growth = 1 + int(self.weights.shape[1] * (FAST_GROWTH if worst > FAR * tolerance else SLOW_GROWTH))
        self.frame_importance = _reweighted(self.frame_importance, np.sqrt(squares.max(1)))
        self.vertex_importance = _reweighted(self.vertex_importance, np.sqrt(squares.max(0)))
        return False

    def thinned(self, weights: np.ndarray, tolerance: float) -> Generator[None, None, tuple[np.ndarray, np.ndarray]]:
        """Return the weights (T, K), interpolated linearly on the frames that allow it, and a mask (T,) of those."""
        blends = weights @ (self.solver(weights) @ self.sample.reshape(len(weights), -1))
        blends, between, start = blends.reshape(self.sample.shape), np.zeros(len(weights), bool), 0
        for end in range(2, len(weights)):
            shares = np.linspace(0, 1, end - start + 1, dtype=np.float32)[1:-1, None]
            misses = blends[start] + shares[..., None] * (blends[end] - blends[start]) - self.sample[start + 1 : end]
            if end - start <= MAX_GAP and np.square(misses).sum(1).max() <= tolerance**2:
                weights[start + 1 : end] = weights[start] + shares * (weights[end] - weights[start])
                between[end - 1] = True
            else:
                start = end - 1
            if end % THINNING_BLOCK == 0:
                yield
        return weights, between

    def _missing(self, count: int) -> np.ndarray:
        """Return weights (T, count) that span much of the residual, by randomised range finding."""
        flat = (self.residual * self.vertex_importance).reshape(len(self.residual), -1)
        mixes = self.random.standard_normal((count, len(flat)), np.float32) * self.frame_importance**2
        return np.linalg.qr(flat @ (mixes @ flat).T)[0]


def _least_squares(columns: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Return the pseudo-inverse of (N, K) with a weight (N,) on each row."""
    weighted = columns.T * importance.astype(np.float64) ** 2
    gram = weighted @ columns
    return (np.linalg.inv(gram + 1e-13 * (np.trace(gram) or 1) * np.eye(len(gram))) @ weighted).astype(np.float32)


def _reweighted(importance: np.ndarray, misses: np.ndarray) -> np.ndarray:
    raised = importance * (misses / misses.mean() + 0.05) ** EMPHASIS
    return np.maximum(raised / raised.mean(), 0.2)


def _in_pose_basis(weights: np.ndarray) -> np.ndarray:
    """Return the weights (T, K) in a basis of K of the frames, chosen by pivoted Gram-Schmidt.

    Keys that are poses make sense to an artist, and keep their weights near one.
    """
    left, chosen = weights.astype(np.float64), []
    for _ in range(weights.shape[1]):
        chosen.append(int(np.einsum("tk,tk->t", left, left).argmax()))
        direction = left[chosen[-1]] / np.linalg.norm(left[chosen[-1]])
        left -= np.outer(left @ direction, direction)
    return (weights @ np.linalg.inv(weights[sorted(chosen)].astype(np.float64))).astype(np.float32)


def _shapes(
    offsets: Offsets, weights: np.ndarray, solver: np.ndarray, tolerance: float
) -> Generator[None, None, tuple[np.ndarray, np.ndarray]]:
    """Return the keys (K, W, 3), and each vertex's largest error (W,) where that nears the tolerance."""
    count, width = offsets.count, offsets.width
    shapes, misses = np.zeros((len(solver), width, 3), np.float32), np.zeros(width, np.float32)
    for block in offsets.blocks(np.flatnonzero(offsets.moving)):
        # Keys and errors are linear in the frames, and so are found for the few rows that those are made of.
        keys = block.rows.reshape(-1, count) @ solver.T
        errors = (keys @ weights.T).reshape(block.rows.shape) - block.rows
        shapes[:, block.vertices] = block.expanded(keys.reshape(-1, 3, len(solver))).transpose(2, 0, 1)
        misses[block.vertices] = block.longest(errors, AIM * tolerance)
        yield
    failed = np.flatnonzero(misses > tolerance)
    for some in _blocks(len(failed), count) if len(failed) < REFINABLE * width else ():
        frames = yield from offsets.gathered(vertices := failed[some])
        for _ in range(REFINING_ROUNDS):
            residual = _blended(weights, shapes[:, vertices]) - frames
            lengths = np.sqrt(_squares(residual))
            misses[vertices] = lengths.max(0)
            if not (left := misses[vertices] > tolerance).any():
                break
            vertices, frames, lengths = vertices[left], frames[:, left], lengths[:, left]
            excess = (
                residual[:, left] * (1 - REFINING_AIM * tolerance / lengths.clip(REFINING_AIM * tolerance))[..., None]
            )
            step = _blended(solver, excess)
            # The length at which the step would remove the excess, if it lay along it.
            stride = (excess**2).sum((0, 2)) / (_blended(weights, step) * excess).sum((0, 2)).clip(1e-30)
            shapes[:, vertices] -= stride.clip(max=MAX_STRIDE)[:, None] * step
            yield
    return shapes, misses


def _blended(weights: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Return the blends (A, V, 3) of shapes (B, V, 3) by weights (A, B)."""
    return (weights @ shapes.reshape(len(shapes), -1)).reshape(len(weights), -1, 3)


def _squares(vectors: np.ndarray) -> np.ndarray:
    squares = vectors * vectors
    return squares[..., 0] + squares[..., 1] + squares[..., 2]


def _blocks(width: int, count: int) -> Iterator[slice]:
    size = BLOCK // count + 1
    return (slice(start, start + size) for start in range(0, width, size))
