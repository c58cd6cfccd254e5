"""Where loose eyes show through the skin, which tells the lids' edges better than the face finder can."""

import numpy as np
from scipy.ndimage import binary_opening, label

from dilo_backend.geometry.raster import rasterise
from dilo_backend.model.face_finder import PLACES, named
from dilo_backend.registration.face.anatomy import EYES, Kind

# The image's side, in pixels and in widths of the eye.
PIXELS, MARGIN = 128, 2.5
# What shows over less than this share of the eye's width is an iris, on a white that is a part of the skin.
WHOLE = 0.75


def on_eye_openings(landmarks: np.ndarray, vertices: np.ndarray, faces: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Return the finder's landmarks (K, 3) with those of the lids on what shows of each eye from the front."""
    landmarks, owners = landmarks.copy(), kinds[faces[:, 0]]
    for kind, side in zip(EYES, ("left", "right"), strict=True):
        own = named(side, "eye")
        scale = PIXELS / MARGIN / np.ptp(landmarks[own, 0])
        origin = landmarks[own].mean(0) - PIXELS / 2 / scale
        eye, skin = (
            rasterise((vertices - origin) * scale, faces[owners == each], PIXELS)[0] for each in (kind, Kind.SKIN)
        )
        regions, count = label(binary_opening(eye < skin))
        if not count:
            continue
        opening = regions == 1 + np.bincount(regions.ravel())[1:].argmax()
        columns = np.flatnonzero(opening.any(1))
        if len(columns) < WHOLE * PIXELS / MARGIN:
            continue
        across = (PLACES[own, 0] - PLACES[own, 0].min()) / np.ptp(PLACES[own, 0])
        for number, column in zip(own, columns[np.round(across * (len(columns) - 1)).astype(int)], strict=True):
            rows = np.flatnonzero(opening[column])
            row = (
                rows[-1] if number in named("upper") else rows[0] if number in named("lower") else rows[len(rows) // 2]
            )
            landmarks[number] = np.array([column, eye[column, row], row]) / scale + origin
    return landmarks
