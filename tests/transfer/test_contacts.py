"""The passes that correct contacts, on puppets of unlike builds."""

import numpy as np
import pytest

from dilo_backend.data.mesh import Clip, Mesh
from scripts.demo.puppet import puppet
from tests.transfer.test_details import lunge, part, posed, restyled

SOURCE = puppet()
LEGS = {"short": (1, 1, 0.5), "long": (1.2, 1.2, 2)}


def with_legs(name):
    return restyled(SOURCE, {"LeftUpLeg": LEGS[name], "LeftLeg": LEGS[name], "LeftFoot": (1.2, 1.2, 1.4)})


@pytest.fixture(scope="module")
def played(moved):
    def play(frames, target, **options):
        return moved(Clip(frames, SOURCE.faces, SOURCE.vertices), Mesh(target.vertices, target.faces), **options)

    return play


def on_left_foot(frames):
    """The frames, moved so that the left foot stays where it is, on the floor."""
    foot = part(SOURCE, "LeftFoot")
    return frames - (frames[:, foot].mean(1) - SOURCE.vertices[foot].mean(0))[:, None]


def stray(frames, target):
    """How far the middle of either sole gets from where it began, as a share of the height."""
    low = target.vertices[:, 2] < target.vertices[:, 2].min() + 0.01
    paths = np.stack([frames[:, low & part(target, f"{side}Foot")].mean(1) for side in ("Left", "Right")], 1)
    return np.linalg.norm(paths - paths[0], axis=2).max() / np.ptp(target.vertices[:, 2])


@pytest.mark.parametrize("legs", LEGS)
def test_feet_stay_and_knees_move_evenly_on_legs_of_half_and_twice_the_length(played, legs):
    frames = on_left_foot(posed(SOURCE, *map(lunge, np.linspace(0, 0.15, 24), np.linspace(0.645, 0.35, 24))))
    target = with_legs(legs)
    result, plain = (played(frames, target, contacts=each) for each in (True, False))
    assert stray(result.vertices, target) < 0.002 < stray(plain.vertices, target)

    def jerk(motion):
        knee = motion.binding.bones.names.index("LeftLowerLeg")
        thigh, shin = np.diff(motion.positions[:, knee - 1 : knee + 2], axis=1).swapaxes(0, 1)
        bends = np.arctan2(np.linalg.norm(np.cross(thigh, shin), axis=1), (thigh * shin).sum(1))
        return np.degrees(np.abs(np.diff(bends, 2)).max())

    assert jerk(result) < jerk(plain) + 2
