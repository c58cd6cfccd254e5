"""Joint angles within human limits: degrees about X, Y and Z of the T-pose, mirrored on the right side."""

import numpy as np
from scipy.spatial.transform import Rotation

from dilo_backend.datasets.bodies.figure import mirror_name

Limits = tuple[tuple[float, float, float], tuple[float, float, float]]

SPINE: Limits = ((-14, -14, -18), (32, 14, 18))
LIMITS: dict[str, Limits] = {
    "LowerBack": SPINE,
    "Spine": SPINE,
    "Spine1": SPINE,
    "Neck": ((-22, -15, -25), (30, 15, 25)),
    "Head": ((-35, -20, -45), (30, 20, 45)),
    "LeftShoulder": ((0, -25, -22), (0, 12, 18)),
    "LeftArm": ((-85, -75, -105), (70, 90, 50)),
    "LeftForeArm": ((-65, 0, -140), (40, 0, 5)),
    "LeftHand": ((-60, -55, -28), (40, 60, 28)),
    "LThumb": ((0, 0, -10), (40, 0, 40)),
    "LeftHandFinger1": ((0, -20, 0), (0, 85, 0)),
    "LeftUpLeg": ((-125, -50, -30), (35, 12, 45)),
    "LeftLeg": ((-5, 0, -12), (145, 0, 12)),
    "LeftFoot": ((-35, -18, -20), (50, 18, 20)),
    "LeftToeBase": ((-45, 0, 0), (12, 0, 0)),
}
# The poses that characters are modelled in: from a T-pose to arms hanging, feet together or apart.
STANDING: dict[str, Limits] = {
    "LeftArm": ((0, -8, -6), (0, 78, 6)),
    "LeftForeArm": ((0, 0, -40), (0, 0, 5)),
    "LeftHandFinger1": ((0, -15, 0), (0, 15, 0)),
    "LeftUpLeg": ((-4, -9, -5), (5, 2, 8)),
    "LeftLeg": ((0, 0, 0), (10, 0, 0)),
    "LeftFoot": ((-8, 0, 0), (0, 5, 0)),
}
ARM_BONES = {"LeftShoulder", "LeftArm", "LeftForeArm", "LeftHand", "LThumb", "LeftHandFinger1"}

# Registration mostly meets standing meshes, and learns from this share what is usual for them.
STANDING_SHARE = 0.25
STANDING_LOOSENESS = 0.2
SYMMETRIC_SHARE = 0.15


def random_angles(bones: list[str], count: int, rng: np.random.Generator) -> np.ndarray:
    """Angles (count, K, 3), each part of the way from a standing pose to anywhere within the limits."""
    names = [mirror_name(bone) for bone in bones]
    left = [bones.index(name) for name in names]

    def draw(table: dict[str, Limits]) -> np.ndarray:
        low, high = np.array([table.get(name, np.zeros((2, 3))) for name in names]).swapaxes(0, 1)
        return rng.uniform(low, high, (count, len(bones), 3))

    standing, anywhere = draw(STANDING)[:, left], draw(LIMITS)
    # A back bends as a whole.
    spine = [bone for bone, name in enumerate(names) if LIMITS.get(name) is SPINE]
    anywhere[:, spine] = 0.7 * anywhere[:, spine[:1]] + 0.3 * anywhere[:, spine]
    still = rng.random((count, 1, 1)) < STANDING_SHARE
    reach = np.where(still, STANDING_LOOSENESS * rng.random((count, 1, 1)), rng.uniform(0.3, 1.7, (count, 1, 1)))
    reach = np.minimum(reach * rng.uniform(0.2, 1.4, (count, len(bones), 1)), 1)
    angles = standing + reach * (anywhere - standing)
    symmetric = rng.random((count, 1, 1)) < SYMMETRIC_SHARE
    return np.where(symmetric, angles[:, left], angles)


def angles_to_rotations(bones: list[str], angles: np.ndarray) -> np.ndarray:
    """Angles (T, K, 3) to rotations (T, K, 3, 3): a twist about the bone, then a swing."""
    mirror = np.array([(1, 1, 1) if mirror_name(bone) == bone else (1, -1, -1) for bone in bones])
    along = np.array([(1, 0, 0) if mirror_name(bone) in ARM_BONES else (0, 0, 1) for bone in bones])
    swing, twist = (
        Rotation.from_rotvec((angles * mirror * axes).reshape(-1, 3), degrees=True) for axes in (1 - along, along)
    )
    return (swing * twist).as_matrix().reshape(*angles.shape, 3)
