"""For SMAL: 41 quadrupeds from five families, all in the same 600 poses."""

import numpy as np
from scipy.spatial.transform import Rotation

from dilo_backend.datasets.bodies.figure import mirror_name
from dilo_backend.datasets.stand_ins.quadruped import quadruped

VERTICES, POSES = 3889, 600
# Factors on the trunk's length and girth, the legs' length and girth, the neck, head, muzzle, ears and tail.
FAMILIES = {
    "cat": (1.05, 0.9, 0.85, 1.1, 0.7, 1.0, 0.7, 0.7, 1.3),
    "dog": (0.9, 0.85, 0.95, 0.9, 0.9, 0.95, 1.05, 1.2, 0.8),
    "horse": (1.05, 1.1, 1.35, 0.95, 1.4, 1.05, 1.25, 0.9, 0.9),
    "cow": (1.15, 1.4, 1.05, 1.15, 0.85, 1.2, 1.0, 0.9, 0.9),
    "hippo": (1.2, 1.7, 0.65, 1.65, 0.6, 1.6, 0.95, 0.5, 0.4),
}
# Standard deviation of each log factor within a family.
SPREAD = 0.09
# Degrees about X, Y and Z, mirrored on the right side.
LIMITS = {
    "Belly": ((-8, -5, -12), (8, 5, 12)),
    "Chest": ((-8, -5, -12), (8, 5, 12)),
    "Nape": ((-20, -8, -30), (40, 8, 30)),
    "Skull": ((-20, -15, -25), (20, 15, 25)),
    "Jaw": ((-5, 0, 0), (25, 0, 0)),
    "TailBase": ((-45, 0, -35), (40, 0, 35)),
    "TailTip": ((-30, 0, -30), (30, 0, 30)),
    "LeftUpperFore": ((-45, -14, 0), (30, 3, 0)),
    "LeftLowerFore": ((-35, 0, 0), (35, 0, 0)),
    "LeftForePaw": ((-10, 0, 0), (60, 0, 0)),
    "LeftUpperHind": ((-35, -14, 0), (35, 3, 0)),
    "LeftLowerHind": ((-15, 0, 0), (35, 0, 0)),
    "LeftHindPaw": ((-35, 0, 0), (20, 0, 0)),
}


class Animals:
    identities = 41
    missing: frozenset[tuple[int, int]] = frozenset()

    def __init__(self, rng: np.random.Generator) -> None:
        self.figure = quadruped(VERTICES)
        self.faces, bones = self.figure.faces, self.figure.bones
        limits = np.array([LIMITS.get(mirror_name(bone), np.zeros((2, 3))) for bone in bones])
        mirror = np.array([(1, 1, 1) if mirror_name(bone) == bone else (1, -1, -1) for bone in bones])
        angles = rng.uniform(limits[:, 0], limits[:, 1], (POSES, len(bones), 3)) * mirror
        turns = Rotation.from_rotvec(angles.reshape(-1, 3), degrees=True)
        self.rotations = turns.as_matrix().reshape(POSES, -1, 3, 3)
        self.names = [str(pose) for pose in range(POSES)]

    def posed(self, rng: np.random.Generator, poses: np.ndarray) -> np.ndarray:
        """A new animal in the given poses (T, V, 3)."""
        family = np.array(list(FAMILIES.values()))[rng.integers(len(FAMILIES))]
        trunk, girth, legs, stoutness, neck, head, muzzle, ears, tail = family * rng.lognormal(0, SPREAD, len(family))
        parts = {
            ("Pelvis", "Belly", "Chest"): (girth, trunk, girth),
            ("Nape",): (girth, neck, neck),
            ("Skull", "Jaw"): (head, head * muzzle, head),
            ("Ear",): (ears, ears, ears),
            ("Tail",): (1, tail, 1),
            ("Fore", "Hind"): (stoutness, stoutness, legs),
        }
        bones = self.figure.bones
        scales = [next(scale for words, scale in parts.items() if any(w in bone for w in words)) for bone in bones]
        upright = np.tile(np.eye(3), (len(bones), 1, 1))
        return self.figure.restyled(np.array(scales), upright, np.zeros((len(bones), 3))).posed(self.rotations[poses])
