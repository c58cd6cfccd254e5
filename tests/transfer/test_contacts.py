"""The passes that correct contacts, on puppets of unlike builds."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.stand_ins.quadruped import quadruped
from dilo_backend.geometry.fields import closest
from dilo_backend.model.storage import load_model
from dilo_backend.registration.meshes import rig_of
from dilo_backend.transfer.passes.legs import Legs
from dilo_backend.transfer.passes.stage import UP, on_stage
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
    # Hips that left straight legs at full speed would jerk the source's own knees.
    eased = np.sin(np.linspace(0, np.pi / 2, 24)) ** 2
    frames = on_left_foot(posed(SOURCE, *map(lunge, 0.15 * eased, 0.645 - 0.295 * eased)))
    target = with_legs(legs)
    result, plain = (played(frames, target, contacts=each) for each in (True, False))
    assert stray(result.vertices, target) < 0.002 < stray(plain.vertices, target)

    def jerk(motion):
        knee = motion.binding.bones.names.index("LeftLowerLeg")
        thigh, shin = np.diff(motion.positions[:, knee - 1 : knee + 2], axis=1).swapaxes(0, 1)
        bends = np.arctan2(np.linalg.norm(np.cross(thigh, shin), axis=1), (thigh * shin).sum(1))
        return np.degrees(np.abs(np.diff(bends, 2)).max())

    assert jerk(result) < jerk(plain) + 2


def test_a_hind_leg_reaches_further_than_its_hock_alone_could():
    animal = quadruped(3000)
    rig = rig_of(load_model("quadruped"), [Mesh(animal.vertices, animal.faces)], Cache())
    actor, foot = on_stage(rig, rig, rig.axes, rig.joints[0], 0), np.array([rig.skeleton.index("LeftBackFoot")])
    poses, legs = actor.reference, Legs(actor, foot, actor.reference)
    hock = legs.lower.bends(poses)
    moves = -UP * (hock.spare / np.linalg.norm(hock.spans, axis=2))[..., None]
    assert hock.growth(moves) > 1.5 * hock.spare
    reached = legs.reach(poses, legs.bends(poses), np.zeros((1, 1), np.float32), moves)
    np.testing.assert_allclose((reached.joints - poses.joints)[:, foot], moves, atol=0.05 * np.abs(moves).max())
    assert legs.upper.bends(reached).angles < 0.95 * legs.upper.bends(poses).angles
    assert legs.drop(legs.bends(poses), moves, np.ones((1, 1))) < 0.3 * np.abs(moves).max()


WIDE = (1.8, 1.8, 1)
STOUT = restyled(
    SOURCE, {"Hips": WIDE, "LowerBack": (2, 2, 1), "LeftUpLeg": (1.6, 1.6, 1), "LeftHand": (1.2, 1.4, 1.4)}
)
BROAD = restyled(SOURCE, {"Spine1": (1.5, 1, 1), "LeftArm": (1.5, 1, 1), "LeftForeArm": (1.6, 1, 1)})
LOWER_ARMS = ("LeftForeArm", "LeftHand", "RightForeArm", "RightHand")


def parts(figure, *bones):
    return np.any([part(figure, bone) for bone in bones], 0)


def gap(frame, figure, some, others):
    return closest(frame[parts(figure, *some)], frame[parts(figure, *others)])[0].min() / np.ptp(figure.vertices[:, 2])


def sunk(frames, figure):
    """The share of the forearms and hands that is inside the trunk or the thighs, whose pieces are convex."""
    arms, inside = frames[:, parts(figure, *LOWER_ARMS)][:, ::9], []
    for frame, points in zip(frames, arms, strict=True):
        hulls = (ConvexHull(frame[part(figure, bone)]) for bone in ("Hips", "LowerBack", "LeftUpLeg", "RightUpLeg"))
        inside.append(np.any([(points @ hull.equations[:, :3].T < -hull.equations[:, 3]).all(1) for hull in hulls], 0))
    return np.mean(inside)


@pytest.fixture(scope="module")
def swinging():
    """Arms that swing close by the sides, in a loop whose last frame is its first."""
    swings = 25 * np.sin(np.linspace(0, 2 * np.pi, 41))
    return posed(SOURCE, *({"LeftArm": (each, 84, 0), "RightArm": (-each, 84, 0)} for each in swings))


def test_arms_swing_smoothly_around_a_stout_body(played, swinging):
    result, plain = (played(swinging, STOUT, contacts=each).vertices for each in (True, False))
    assert sunk(plain[::5], STOUT) > 0.1
    assert sunk(result[::5], STOUT) < 0.2 * sunk(plain[::5], STOUT)
    assert np.linalg.norm(np.diff(result, 2, axis=0), axis=2).max() < 0.015 * np.ptp(STOUT.vertices[:, 2])
    # The last frame is in another chunk than the first.
    np.testing.assert_allclose(result[-1], result[0], atol=1e-4)


def test_arms_that_are_clear_of_everything_are_left_alone(played):
    frames = posed(SOURCE, {"LeftArm": (0, 30, -20)}, {"RightArm": (0, -30, 0), "RightForeArm": (0, 0, -60)})
    result, plain = (played(frames, STOUT, contacts=each) for each in (True, False))
    arms = [number for number, name in enumerate(result.binding.bones.names) if "Arm" in name or "Hand" in name]
    np.testing.assert_allclose(result.rotations[:, arms], plain.rotations[:, arms], atol=1e-4)


def test_hands_that_clap_meet_and_do_not_cross_on_long_arms(played):
    frames = posed(SOURCE, {f"{side}Arm": (-90, 0, -105) for side in ("Left", "Right")})

    def apart(frame, figure):
        left, right = (frame[part(figure, f"{side}Hand")].mean(0) for side in ("Left", "Right"))
        return (left - right) / np.ptp(figure.vertices[:, 2])

    hands = ["LeftHand"], ["RightHand"]
    assert gap(frames[0], SOURCE, *hands) < 0.01
    result, plain = (played(frames, BROAD, contacts=each).vertices[0] for each in (True, False))
    assert gap(result, BROAD, *hands) < 0.015
    misses = [np.linalg.norm(apart(each, BROAD) - apart(frames[0], SOURCE)) for each in (result, plain)]
    assert misses[0] < 0.015 < misses[1]


def test_a_hand_on_the_thigh_stays_there_on_broad_shoulders(played):
    frames = posed(SOURCE, {"LeftArm": (0, 88, 0)})
    touching = ["LeftHand"], ["LeftUpLeg", "LeftLeg"]
    assert gap(frames[0], SOURCE, *touching) < 0.01
    result, plain = (played(frames, BROAD, contacts=each).vertices[0] for each in (True, False))
    assert gap(result, BROAD, *touching) < 0.015 < gap(plain, BROAD, *touching)


def test_long_arms_stay_above_the_floor_and_do_not_lift_the_feet(played):
    frames = on_left_foot(posed(SOURCE, lunge(0, 0.33) | {"LeftArm": (0, 70, 0), "LeftForeArm": (0, 0, -20)}))
    result, plain = (played(frames, BROAD, contacts=each).vertices[0, :, 2] for each in (True, False))
    floor, foot = BROAD.vertices[:, 2].min(), part(BROAD, "LeftFoot")
    assert result.min() > floor - 0.003
    assert result[foot].min() < floor + 0.003 < plain[foot].min()


def test_a_head_that_bows_into_the_floor_is_raised_and_does_not_lift_the_feet(played):
    frames = on_left_foot(posed(SOURCE, lunge(0, 0.4) | {"LowerBack": (92, 0, 0), "Spine1": (40, 0, 0)}))
    target = with_legs("short")
    result, plain = (played(frames, target, contacts=each).vertices[0, :, 2] for each in (True, False))
    floor, foot = target.vertices[:, 2].min(), part(target, "LeftFoot")
    assert plain[part(target, "Head")].min() < floor + 0.003 < plain[foot].min() - 0.02
    assert result.min() > floor - 0.007
    assert result[foot].min() < floor + 0.003
