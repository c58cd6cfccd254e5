"""For SMPL-NPT: 30 of Anny's adults, all in the same 800 poses."""

from dataclasses import replace

import numpy as np

from dilo_backend.data.thin import thinned_to
from dilo_backend.datasets.bodies.figure import mirror_name
from dilo_backend.datasets.bodies.poses import Limits, angles_to_rotations
from dilo_backend.datasets.bodies.shapes import anny_figure, load_anny

VERTICES, POSES = 6890, 800
# Anny's age runs from a baby at 0 to old age at 1.
ADULT_AGES = (0.6, 1.0)
# The ranges from which Neural Pose Transfer (Wang et al., 2020) draws its first 400 poses.
SLIGHT: Limits = ((-1, -1, -1), (1, 1, 1))
NPT_LIMITS: dict[str, Limits] = {
    "LowerBack": SLIGHT,
    "Spine": SLIGHT,
    "Spine1": SLIGHT,
    "Neck": SLIGHT,
    "Head": SLIGHT,
    "LeftShoulder": ((0, -30, -30), (0, 30, 30)),
    "LeftArm": ((0, -30, -30), (0, 30, 30)),
    "LeftForeArm": ((0, 0, -60), (0, 0, 0)),
    "LeftHand": ((-20, -20, -20), (20, 20, 20)),
    "LeftUpLeg": ((-90, -40, 0), (0, 0, 0)),
    "LeftLeg": ((0, 0, 0), (100, 0, 0)),
    "LeftFoot": ((-10, -10, -10), (10, 10, 10)),
}


class People:
    identities = 30
    missing: frozenset[tuple[int, int]] = frozenset()

    def __init__(self, rng: np.random.Generator) -> None:
        self.anny = load_anny()
        average = anny_figure(self.anny, {})
        self.kept, self.faces = thinned_to(average.vertices, average.faces, VERTICES)
        limits = np.array([NPT_LIMITS.get(mirror_name(bone), np.zeros((2, 3))) for bone in average.bones])
        angles = rng.uniform(limits[:, 0], limits[:, 1], (POSES, len(limits), 3))
        self.rotations = angles_to_rotations(average.bones, angles)
        self.names = [str(pose) for pose in range(POSES)]

    def posed(self, rng: np.random.Generator, poses: np.ndarray) -> np.ndarray:
        """A new person in the given poses (T, V, 3), in metres."""
        phenotype = {label: rng.uniform() for label in self.anny.phenotype_labels} | {"age": rng.uniform(*ADULT_AGES)}
        whole = anny_figure(self.anny, phenotype)
        figure = replace(whole, vertices=whole.vertices[self.kept], weights=whole.weights[self.kept], faces=self.faces)
        return figure.posed(self.rotations[poses])
