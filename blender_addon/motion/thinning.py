"""Drop the keyframes that linear interpolation can do without."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from .quaternions import continuous, matrix_to_quaternion, normalised, quaternion_to_matrix
from .skeleton import Skeleton, rigid

# Frames that are thinned at once. The search takes up to the square of a run's length.
BLOCK = 256
# The errors along a chain of bones rarely add up, so each bone first takes this much of the tolerance.
BONE_SHARE = 0.35
# Keyframes take this much of the tolerance. The rest is for converting them, as to Euler angles or for an export.
KEYED_SHARE = 0.8
# The chord of a turn by 20 degrees. Up to that, Blender's blend of two quaternions is within 0.01 degrees of a slerp.
MAX_CHORD = 0.174


@dataclass(frozen=True, eq=False)
class Keyframes:
    """Bones' `locations` (K, T, 3) and `quaternions` (K, T, 4) as they play, and which of each (K, T) are keyframes."""

    locations: np.ndarray
    quaternions: np.ndarray
    keeps_location: np.ndarray
    keeps_rotation: np.ndarray

    @staticmethod
    def joined(runs: list["Keyframes"]) -> "Keyframes":
        return Keyframes(*(np.concatenate(each, 1) for each in zip(*(vars(run).values() for run in runs), strict=True)))


def thinned(
    skeleton: Skeleton, bases: np.ndarray, times: np.ndarray, corners: np.ndarray, tolerance: float
) -> Generator[None, None, Keyframes]:
    """Return keyframes for a clip's bases (T, K, 4, 4) at `times` (T,). With a tolerance of zero, each frame has one.

    No bone takes its `corners` (K, 8, 3), which are in its own space, further than `tolerance` from their true place.
    """
    quaternions = continuous(matrix_to_quaternion(bases[..., :3, :3].astype(np.float32)))
    # Blender blends two clips component by component, so all keep to the hemisphere of the rest pose.
    quaternions *= np.where(quaternions[..., :1].sum(0) < 0, -1, 1)
    curves = [each.swapaxes(0, 1).astype(np.float32) for each in (bases[..., :3, 3], quaternions)]
    if not tolerance:
        return Keyframes(curves[0], curves[1], *np.ones((2, *curves[0].shape[:2]), bool))
    runs = []
    for run in (slice(start, start + BLOCK) for start in range(0, len(times), BLOCK)):
        places, turns = (np.ascontiguousarray(each[:, run]) for each in curves)
        runs.append(_thinned_run(skeleton, skeleton.posed(bases[run]), times[run], places, turns, corners, tolerance))
        yield
    return Keyframes.joined(runs)


def _thinned_run(
    skeleton: Skeleton, exact: np.ndarray, times: np.ndarray, locations: np.ndarray, quaternions: np.ndarray,
    corners: np.ndarray, tolerance: float,
) -> Keyframes:  # fmt: skip
    """Each curve is thinned alone. Where a corner then misses, its bone and all above it get a keyframe."""
    reach = np.maximum(np.linalg.norm(corners, axis=2).max(1), skeleton.lengths)
    upwards = [(bone, parent) for bone, parent in enumerate(skeleton.parents) if parent >= 0][::-1]
    for bone, parent in upwards:
        reach[parent] = max(reach[parent], np.linalg.norm(skeleton.links[bone, :3, 3]) + reach[bone])
    moves = np.ptp(locations.swapaxes(1, 2).copy(), axis=2).max(1) > 1e-3 * tolerance
    keeps_location, places = np.zeros(locations.shape[:2], bool), locations.copy()
    keeps_location[:, [0, -1]] = True
    keeps_location[moves] = simplified(times, locations[moves], BONE_SHARE * tolerance)
    # A quaternion moves half as far as its angle.
    keeps_rotation = simplified(times, quaternions, BONE_SHARE * tolerance / (2 * reach), are_rotations=True)
    points = np.concatenate([corners, np.ones((len(corners), 8, 1))], 2).astype(np.float32)
    while True:
        places[moves] = interpolated(times, locations[moves], keeps_location[moves])
        turns = normalised(interpolated(times, quaternions, keeps_rotation))
        errors = (skeleton.posed(rigid(quaternion_to_matrix(turns), places).swapaxes(0, 1)) - exact)[:, :, :3]
        misses = points @ errors.transpose(1, 3, 2, 0).astype(np.float32, "C").reshape(len(points), 4, -1)
        failed = np.square(misses).reshape(len(points), 8, 3, -1).sum(2).max(1) > tolerance**2
        for bone, parent in upwards:
            failed[parent] |= failed[bone]
        if not (failed & (~keeps_rotation | (moves[:, None] & ~keeps_location))).any():
            return Keyframes(places, turns, keeps_location, keeps_rotation)
        keeps_location, keeps_rotation = keeps_location | (failed & moves[:, None]), keeps_rotation | failed


def conversion_limit(tolerance: float) -> float:
    """Return the angle in radians, or the share of the height, by which one channel may miss when it is converted.

    `tolerance` is a share of the height. The levers of a chain from hips to finger add up to about three heights, and
    each of its joints turns about two axes that count.
    """
    return max((1 - KEYED_SHARE) * tolerance / 6, 1e-6)


def simplified(
    times: np.ndarray, curves: np.ndarray, limits: np.ndarray | float, are_rotations: bool = False
) -> np.ndarray:
    """Return which frames (C, T) of curves (C, T, N) to keep, so that each curve stays within its limit (C,).

    Ramer-Douglas-Peucker, on all curves at once. Rotations are quaternions, and are normalised after blending.
    """
    count, length, width = curves.shape
    kept = np.zeros((count, length), bool)
    kept[:, ::BLOCK] = kept[:, -1] = True
    values, clock, squares = curves.reshape(-1, width), np.tile(times, count), np.broadcast_to(limits, count) ** 2
    marks = np.flatnonzero(kept)
    starts, ends = marks[:-1], marks[1:]
    while (wide := ends - starts > 1).any():
        starts, ends = starts[wide], ends[wide]
        sizes = ends - starts - 1
        firsts = np.cumsum(sizes) - sizes
        inner = np.arange(sizes.sum()) + np.repeat(starts + 1 - firsts, sizes)
        blends = _between(clock, values, inner, np.repeat(starts, sizes), np.repeat(ends, sizes))
        misses = _squares((normalised(blends) if are_rotations else blends) - values.take(inner, 0))
        worst = np.maximum.reduceat(misses, firsts)
        splits = np.maximum.reduceat(np.where(misses == np.repeat(worst, sizes), inner, 0), firsts)
        failed = worst > squares[starts // length]
        if are_rotations:
            splits = np.where(failed, splits, (starts + ends) // 2)
            failed |= _squares(values[ends] - values[starts]) > MAX_CHORD**2
        kept.ravel()[splits[failed]] = True
        starts, ends = np.append(starts[failed], splits[failed]), np.append(splits[failed], ends[failed])
    return kept


def interpolated(times: np.ndarray, curves: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return curves (C, T, N) as they play from the frames that are `kept` (C, T), which include both ends."""
    values, marks, dropped = curves.reshape(-1, curves.shape[2]).copy(), np.flatnonzero(kept), np.flatnonzero(~kept)
    after = np.cumsum(kept)[dropped]
    values[dropped] = _between(np.tile(times, len(curves)), values, dropped, marks[after - 1], marks[after])
    return values.reshape(curves.shape)


def _between(clock: np.ndarray, values: np.ndarray, at: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    first, shares = values.take(starts, 0), (clock[at] - clock[starts]) / (clock[ends] - clock[starts])
    return first + shares.astype(values.dtype)[:, None] * (values.take(ends, 0) - first)


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors)
