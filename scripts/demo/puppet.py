"""A wooden puppet of loose, overlapping pieces, in a T-pose. It shares nothing with the training bodies' mesh."""

import numpy as np
import trimesh

from dilo_backend.datasets.bodies.figure import Figure

Point = tuple[float, float, float]
# Each bone's parent and joint, then its pieces as (centre, radii). The right side mirrors the left.
Bones = dict[str, tuple[str, Point, list[tuple[Point, Point]]]]
BONES: Bones = {
    "Hips": ("", (0, 0, 0.8), [((0, 0.01, 0.81), (0.165, 0.115, 0.12))]),
    "LowerBack": ("Hips", (0, 0.01, 0.88), [((0, 0, 0.96), (0.13, 0.105, 0.12))]),
    "Spine1": ("LowerBack", (0, 0.01, 1.05), [((0, 0, 1.15), (0.18, 0.125, 0.16))]),
    "Neck": ("Spine1", (0, 0.01, 1.3), [((0, 0.01, 1.32), (0.05, 0.05, 0.07))]),
    "Head": ("Neck", (0, 0, 1.38), [((0, -0.01, 1.49), (0.12, 0.13, 0.145)), ((0, -0.14, 1.47), (0.02, 0.03, 0.02))]),
    "LeftArm": ("Spine1", (0.19, 0, 1.23), [((0.2, 0, 1.23), (0.065, 0.065, 0.065)),
                                            ((0.33, 0, 1.23), (0.14, 0.052, 0.052))]),
    "LeftForeArm": ("LeftArm", (0.46, 0, 1.23), [((0.58, 0, 1.23), (0.14, 0.045, 0.042))]),
    "LeftHand": ("LeftForeArm", (0.7, 0, 1.23), [((0.78, 0, 1.23), (0.095, 0.05, 0.025)),
                                                 ((0.75, -0.055, 1.22), (0.02, 0.04, 0.018))]),
    "LeftUpLeg": ("Hips", (0.095, 0, 0.78), [((0.095, 0, 0.61), (0.078, 0.082, 0.2))]),
    "LeftLeg": ("LeftUpLeg", (0.095, 0, 0.43), [((0.095, 0.005, 0.26), (0.06, 0.064, 0.2))]),
    "LeftFoot": ("LeftLeg", (0.095, 0.01, 0.08), [((0.1, -0.05, 0.045), (0.055, 0.13, 0.045))]),
}  # fmt: skip
# Rounds an ellipsoid's ends off towards a capsule.
BLUNTNESS = 0.75


def puppet(subdivisions: int = 3) -> Figure:
    return assembled(BONES, subdivisions)


def assembled(table: Bones, subdivisions: int) -> Figure:
    ball = trimesh.creation.icosphere(subdivisions)
    blunt = np.sign(ball.vertices) * np.abs(ball.vertices) ** BLUNTNESS
    bones: list[str] = []
    parents, joints, pieces, owners = [], [], [], []
    for name, (parent, joint, shapes) in table.items():
        for side, mirror in [("Left", (1, 1, 1)), ("Right", (-1, 1, 1))][: 2 if "Left" in name else 1]:
            parents.append(bones.index(parent.replace("Left", side)) if parent else -1)
            joints.append(np.multiply(joint, mirror))
            pieces += [blunt * radii + np.multiply(centre, mirror) for centre, radii in shapes]
            owners += [len(bones)] * len(shapes)
            bones.append(name.replace("Left", side))
    faces = np.concatenate([ball.faces + len(blunt) * index for index in range(len(pieces))])
    weights = np.eye(len(bones))[np.repeat(owners, len(blunt))]
    return Figure(np.concatenate(pieces), faces, np.array(joints), weights, bones, parents)
