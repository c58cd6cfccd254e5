"""The face finder's samples: images of restyled, dressed heads, which are made as the training goes."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from dilo_backend.datasets.heads.accessories import Piece, accessories, ball
from dilo_backend.datasets.heads.styles import Styles
from dilo_backend.geometry.surface import face_areas
from dilo_backend.model.face_finder import CLOSE_SPREAD, PIXELS, depth_image, spread_of

# How far a close and a rough look are turned about X, Y and Z at most, in degrees.
CLOSE_TURN, ROUGH_TURN = np.array([12, 6, 8]), np.array([28, 25, 32])
# The least spread of the landmarks in a rough look, in pixels.
SMALLEST = 4.5
# A view that is turned further than this shows no face that counts.
ASKEW = np.radians(65)

View = tuple[np.ndarray, np.ndarray, bool]


def views(styles: Styles, head: np.ndarray, pieces: np.ndarray, rng: np.random.Generator) -> Iterator[View]:
    """Yield images of a head (V, 3) in one new style, each with its landmarks (K, 3) and whether it shows a face.

    `pieces` (V,) numbers the head's loose pieces, with zero for the skin.
    """
    head = styles.restyled(head, rng)
    landmarks = head[styles.landmarks]
    vertices, faces, kept = styles.decimated(head, rng)
    own = pieces[styles.faces[kept, 0]]
    if rng.uniform() < 0.1:  # Empty sockets.
        faces, own = faces[own == 0], own[own == 0]
    if rng.uniform() < 0.12:  # A mask.
        front = vertices[faces[:, 0], 1] < rng.uniform(10, 60)
        front &= np.abs(vertices[faces[:, 0], 2] - landmarks[:, 2].mean()) < rng.uniform(85, 130)
        faces, own = faces[front], own[front]
    worn = [*accessories(head, landmarks, rng)] if rng.uniform() < 0.85 else []
    areas = np.bincount(own, face_areas(vertices, faces))[own]
    dressed = _joined([(vertices, faces), *worn], areas)

    for limits, close in ((CLOSE_TURN, True), (CLOSE_TURN, True), (ROUGH_TURN, False)):
        yield *_view(dressed, landmarks, _turned(limits, rng), close, rng), True
    if rng.uniform() < 0.45:
        turns = Rotation.random(8, rng)
        turn = Rotation.from_euler("xyz", 90 * rng.integers(4, size=3), degrees=True) * _turned(CLOSE_TURN, rng)
        turn = turn if turn.magnitude() > ASKEW else turns[int(turns.magnitude().argmax())]
        yield *_view(dressed, landmarks, turn, rng.uniform() < 0.4, rng), False
    elif rng.uniform() < 0.4:  # A blank head, or a heap of shapes.
        blank = ball(np.array([0, 60, 15]), rng.uniform((60, 90, 90), (110, 120, 130)), rng)
        heap = [ball(rng.normal(0, 70, 3), np.exp(rng.uniform(2, 4.7, 3)), rng) for _ in range(rng.choice([0, 4, 12]))]
        faceless = _joined([blank, *heap, *worn[-4:]], face_areas(*blank).sum().repeat(len(blank[1])))
        yield *_view(faceless, landmarks, _turned(ROUGH_TURN, rng), rng.uniform() < 0.5, rng), False


def _turned(limits: np.ndarray, rng: np.random.Generator) -> Rotation:
    return Rotation.from_rotvec(limits * rng.triangular(-1, 0, 1, 3), degrees=True)


def _joined(pieces: list[Piece], first_areas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One mesh's vertices and faces, and the area of each face's loose piece, which is given for the first."""
    starts = np.cumsum([0, *(len(vertices) for vertices, _ in pieces)])
    vertices = np.concatenate([each for each, _ in pieces], dtype=np.float32)
    faces = np.concatenate([each + start for (_, each), start in zip(pieces, starts, strict=False)])
    owners = np.arange(len(pieces)).repeat([len(each) for _, each in pieces])[len(first_areas) :]
    areas = np.bincount(owners, face_areas(vertices, faces[len(first_areas) :]))[owners]
    return vertices, faces, np.concatenate([first_areas, areas]) + 1e-6


def _view(
    mesh: tuple[np.ndarray, ...], landmarks: np.ndarray, turn: Rotation, close: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    vertices, faces, areas = mesh
    spread = CLOSE_SPREAD * np.exp(rng.normal(0, 0.08) if close else rng.uniform(np.log(SMALLEST / CLOSE_SPREAD), 0.1))
    linear = (turn.as_matrix().T * spread / spread_of(landmarks)).astype(np.float32)
    room = 2 if close else max(PIXELS / 2 - 1.8 * spread, 4)
    shift = (rng.uniform(-room, room, 3) - landmarks.mean(0) @ linear).astype(np.float32)
    image, zero = depth_image(vertices @ linear + shift, faces, areas)
    return image, landmarks @ linear + shift - (0, zero, 0)
