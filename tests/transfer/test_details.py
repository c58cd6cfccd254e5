"""What a mean error does not see: fingers, twist, rigid pieces and limbs that touch."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.bodies.poses import angles_to_rotations
from scripts.demo.puppet import BONES, assembled, puppet


def part(figure, bone):
    return figure.weights[:, figure.bones.index(bone)] > 0


def posed(figure, *poses):
    """A frame for each {bone: degrees}; the right side mirrors the left's meaning."""
    angles = np.array([[pose.get(bone, (0, 0, 0)) for bone in figure.bones] for pose in poses], float)
    return figure.posed(angles_to_rotations(figure.bones, angles))


def restyled(figure, scales):
    by_bone = np.array([scales.get(bone.replace("Right", "Left"), (1, 1, 1)) for bone in figure.bones])
    return figure.restyled(by_bone, np.tile(np.eye(3), (len(by_bone), 1, 1)), np.zeros_like(by_bone))


def lunge(forward, height):
    """The puppet's joint angles for hips at that place over flat feet, which stand half a metre apart."""
    pose = {}
    for side, foot in (("Left", -0.25), ("Right", 0.25)):
        lean, bend = np.degrees([np.arctan2(foot + forward, height), np.arccos(np.hypot(foot + forward, height) / 0.7)])
        turns = {"UpLeg": lean - bend, "Leg": 2 * bend, "Foot": -lean - bend}
        pose |= {side + bone: (turn, 0, 0) for bone, turn in turns.items()}
    return pose


def with_fingers(length):
    """The puppet with a short palm and four fingers of two joints each."""
    bones = BONES | {
        "LeftHand": ("LeftForeArm", (0.7, 0, 1.23), [((0.75, 0, 1.23), (0.055, 0.05, 0.018)), BONES["LeftHand"][2][1]])
    }
    for name, parent, start in (
        ("LeftFingerBase", "LeftHand", 0.795),
        ("LeftHandFinger1", "LeftFingerBase", 0.795 + length),
    ):
        pieces = [((start + length / 2, y, 1.23), (0.6 * length, 0.01, 0.01)) for y in (-0.036, -0.012, 0.012, 0.036)]
        bones[name] = (parent, (start, 0, 1.23), pieces)
    return assembled(bones, 2)


def turn_of(figure, bone, frame):
    before, after = (each[part(figure, bone)] for each in (figure.vertices, frame))
    return Rotation.align_vectors(after - after.mean(0), before - before.mean(0))[0]


def test_a_fist_arrives_as_a_fist_and_a_wrist_twist_as_a_twist(moved):
    source, target = with_fingers(0.05), restyled(with_fingers(0.04), {"LeftArm": (0.8, 1.2, 1.2)})
    fist = {"LeftFingerBase": (0, 80, 0), "LeftHandFinger1": (0, 85, 0)}
    twist = {"LeftForeArm": (-40, 0, 0), "LeftHand": (-45, 0, 0)}
    clip = Clip(posed(source, fist, twist), source.faces, source.vertices)
    clenched, twisted = moved(clip, Mesh(target.vertices, target.faces)).vertices

    def curl(side):
        return np.degrees(
            (
                turn_of(target, f"{side}Hand", clenched).inv() * turn_of(target, f"{side}HandFinger1", clenched)
            ).magnitude()
        )

    assert curl("Left") > 0.95 * 165
    assert curl("Right") < 15
    assert turn_of(target, "LeftHand", twisted).as_rotvec(degrees=True) == pytest.approx((-85, 0, 0), abs=12)


def test_a_buckle_and_a_helmet_stay_rigid_and_attached(walker, moved):
    # The walker's own skin bends everywhere, so only the pieces' rigidity can keep them in shape.
    body = trimesh.Trimesh(walker.rest, walker.faces, process=False)
    top = walker.rest[walker.rest[:, 2].argmax()]
    knee = walker.rest[np.linalg.norm(walker.rest - (0.15, -0.15, 0.29 * top[2]), axis=1).argmin()]
    helmet = trimesh.creation.icosphere(2, 0.125).apply_translation(top - (0, 0, 0.09))
    buckle = trimesh.creation.box((0.05, 0.02, 0.05)).apply_translation(knee)
    dressed = trimesh.util.concatenate([body, helmet, buckle])
    result = moved(walker, Mesh(dressed.vertices, dressed.faces)).vertices
    skin, *worn = np.split(result, np.cumsum([len(body.vertices), len(helmet.vertices)]), axis=1)
    for piece, frames, spot in zip((helmet, buckle), worn, (top, knee), strict=True):
        for frame in frames:
            np.testing.assert_allclose(pdist(frame), pdist(piece.vertices), atol=1e-4)
        under = skin[:, (walker.rest == spot).all(1).argmax()]
        assert np.ptp(np.linalg.norm(frames.mean(1) - under, axis=1)) < 0.01


def test_a_hand_resting_on_the_thigh_leaves_without_dragging_it(moved):
    figure = puppet()
    hanging, raised = posed(figure, {"LeftArm": (0, 89, 0), "RightArm": (0, 89, 0)}, {"LeftArm": (0, -40, 0)})
    source = Clip(np.stack([hanging, raised]), figure.faces, figure.vertices)
    before, after = moved(source, Mesh(hanging, figure.faces)).vertices
    travelled = np.linalg.norm(after - before, axis=1)
    assert travelled[part(figure, "LeftHand")].min() > 0.8
    assert travelled[part(figure, "LeftUpLeg") | part(figure, "Hips")].max() < 0.03
