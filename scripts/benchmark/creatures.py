"""Four-legged figures that no shipped model fits."""

import numpy as np
from scipy.spatial.transform import Rotation

from dilo_backend.datasets.bodies.figure import Figure
from scripts.demo.puppet import Bones, assembled


def beast(legs: float, length: float, neck: float) -> Figure:
    """It faces -Y, with legs, a back and a neck of the given lengths."""
    half, top = length / 2, legs + 0.1 + neck
    bones: Bones = {
        "Back": ("", (0, 0, legs + 0.1), [((0, 0, legs + 0.1), (0.2, half + 0.15, 0.2))]),
        "Neck": ("Back", (0, -half, legs + 0.15), [((0, -half - 0.05, top - neck / 2), (0.09, 0.1, neck * 0.7))]),
        "Head": ("Neck", (0, -half, top), [((0, -half - 0.17, top + 0.08), (0.11, 0.24, 0.11))]),
        "Tail": ("Back", (0, half + 0.1, legs + 0.15), [((0, half + 0.35, legs + 0.15), (0.05, 0.3, 0.05))]),
    }
    for name, y in (("Front", -half + 0.05), ("Hind", half - 0.05)):
        bones[f"Left{name}"] = ("Back", (0.14, y, legs), [((0.14, y, legs * 0.53), (0.06, 0.07, legs * 0.53))])
    return assembled(bones, 3)


def trot(figure: Figure, frames: int = 12) -> np.ndarray:
    """Vertices (T, V, 3): diagonal legs swing together, the tail wags and the neck nods."""
    swing = np.sin(2 * np.pi * np.arange(frames) / frames)[:, None, None]
    turns: dict[str, tuple[float, ...]] = {"Tail": (0, 0, 0.7), "Neck": (0.4, 0, 0)}
    turns |= {"LeftFront": (0.5, 0, 0), "RightHind": (0.5, 0, 0), "RightFront": (-0.5, 0, 0), "LeftHind": (-0.5, 0, 0)}
    vectors = swing * np.array([turns.get(bone, (0, 0, 0)) for bone in figure.bones])
    return figure.posed(Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(frames, -1, 3, 3))
