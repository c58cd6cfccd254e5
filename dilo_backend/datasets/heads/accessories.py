"""What a head wears and stands on: hair, hats, glasses, lashes, brows, irises and a body, as loose pieces."""

from collections.abc import Iterator

import numpy as np
import trimesh

from dilo_backend.model.face_finder import named

Piece = tuple[np.ndarray, np.ndarray]
_BALLS = [(np.array(each.vertices), np.array(each.faces)) for each in map(trimesh.creation.icosphere, (1, 2))]


def accessories(head: np.ndarray, landmarks: np.ndarray, rng: np.random.Generator) -> Iterator[Piece]:
    """Yield the vertices and faces of random pieces for a head (V, 3) with these `landmarks` (K, 3), in millimetres."""
    low, high = head.min(0), head.max(0)
    brow, width = landmarks[named("brow")].mean(0), high[0] - low[0]
    skull = np.array([0, (brow[1] + high[1]) / 2, brow[2] + 10])
    radii = np.array([width / 2, high[1] - skull[1], high[2] - skull[2]])
    yield from _around_eyes(landmarks, rng)
    if rng.uniform() < 0.55:
        yield from _hair(skull, radii * rng.uniform(1.02, 1.25), landmarks, rng)
    if rng.uniform() < 0.2:
        crown = skull + np.array([0, 0, rng.uniform(0.25, 0.7) * radii[2]])
        yield ball(crown + np.array([0, 0, 40]), radii * (1.05, 1.05, rng.uniform(0.4, 1.4)), rng)
        yield ball(crown, radii * (rng.uniform(1, 2), rng.uniform(1.1, 1.8), 0.08), rng)
    if rng.uniform() < 0.2:  # Ears or horns.
        place, size = rng.uniform((0.5, -0.2, -0.3), (1.1, 0.2, 1.3)) * radii, rng.uniform(10, 60, 3)
        yield from (ball(skull + side * place, size, rng) for side in ((1, 1, 1), (-1, 1, 1)))
    if rng.uniform() < 0.08:  # A beard.
        yield ball(landmarks[named("jaw")].mean(0) - (0, 15, 35), rng.uniform(25, 50, 3), rng)
    if rng.uniform() < 0.6:
        trunk = rng.uniform((60, 40, 120), (220, 110, 300))
        top = rng.uniform(low[2] - 10, landmarks[:, 2].min() + 10)
        yield ball(np.array([0, 70, top - trunk[2]]), trunk, rng)
        yield ball(np.array([0, 70, top - 70]), rng.uniform((100, 30, 30), (600, 70, 70)), rng)


def ball(centre: np.ndarray, radii: np.ndarray, rng: np.random.Generator) -> Piece:
    """Return an ellipsoid that is more or less boxy."""
    vertices, faces = _BALLS[int(radii.max() > 30 and rng.uniform() < 0.7)]
    return centre + radii * np.sign(vertices) * np.abs(vertices) ** rng.uniform(0.7, 1), faces


def _ribbon(line: np.ndarray, across: np.ndarray) -> Piece:
    """A ridge along a line (P, 3), which reaches `across` (P, 3) to either side."""
    ridge = line - np.linalg.norm(across, axis=-1, keepdims=True) * (0, 0.4, 0)
    corners = 3 * np.arange(len(line) - 1)[:, None, None] + np.array([[0, 1, 3], [1, 4, 3], [1, 2, 4], [2, 5, 4]])
    return np.stack([line - across, ridge, line + across], 1).reshape(-1, 3), corners.reshape(-1, 3)


def _around_eyes(landmarks: np.ndarray, rng: np.random.Generator) -> Iterator[Piece]:
    lashes, brows, irises, glasses, lenses = rng.uniform(size=5) < (0.45, 0.4, 0.3, 0.12, 0.3)
    lash, brow, iris, frame = rng.uniform(0.7, 4), rng.uniform(1.5, 6), rng.uniform(0.3, 0.7), rng.uniform(1.2, 1.7)
    for side in ("left", "right"):
        rim = landmarks[named(side, "eye")]
        centre, (width, _, height) = rim.mean(0), np.ptp(rim, axis=0) / 2
        if lashes:
            yield _ribbon(rim[:5] + np.array([0, -2, lash]), np.outer([0.3, 0.8, 1, 1.2, 1], (0, -lash, lash)))
        if brows:
            inner, outer = landmarks[named(side, "brow")]
            line = np.stack([inner, (inner + outer) / 2 + (0, -4, 4), outer]) - (0, 2, 0)
            yield _ribbon(line, np.outer([1, 1, 0.4], (0, 0, brow)))
        if irises:
            yield ball(centre - (0, 1, 0), np.array([iris * width, 3, min(height, 1.3 * iris * width)]), rng)
        if glasses:
            angles, front = np.linspace(0, 2 * np.pi, 13), np.array([centre[0], rim[:, 1].min() - 16, centre[2]])
            ring = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], 1)
            size = frame * np.array([width, 1, max(height, 0.7 * width)])
            yield ball(front, size, rng) if lenses else _ribbon(front + ring * size, 2 * ring)


def _hair(skull: np.ndarray, radii: np.ndarray, landmarks: np.ndarray, rng: np.random.Generator) -> Iterator[Piece]:
    """A cap, perhaps a mane, and locks that end above the eyes in front and hang lower at the sides."""
    yield ball(skull + np.array([0, rng.uniform(12, 30), 10]), radii, rng)
    if rng.uniform() < 0.5:
        yield ball(skull + np.array([0, 50, -50]), radii * rng.uniform((0.9, 0.6, 1), (1.5, 0.9, 2.2)), rng)
    eyes = landmarks[named("eye")]
    fringe, sides, thickness = eyes[:, 2].max() + rng.uniform(-8, 45), rng.uniform(-130, 40), rng.uniform(5, 22)
    steps = np.linspace(0, 1, 6)
    for heading in rng.uniform(-1.7, 1.7, rng.integers(0, 22)):
        beside = abs(np.sin(heading)) * radii[0] > 0.95 * eyes[:, 0].max()
        heights = skull[2] + radii[2] + steps * ((sides if beside else fringe) + rng.normal(0, 9) - skull[2] - radii[2])
        reach = np.sqrt(1 - ((heights - skull[2]) / radii[2]).clip(0, 1) ** 2) * rng.uniform(1.02, 1.12)
        turn = heading + steps * rng.normal(0, 0.15)
        line = np.stack([radii[0] * reach * np.sin(turn), skull[1] - radii[1] * reach * np.cos(turn), heights], 1)
        yield _ribbon(line, np.outer(thickness * (1.05 - steps**3), (np.cos(heading), np.sin(heading), 0)))
