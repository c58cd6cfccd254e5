"""The face route, between generated heads that the shipped model has not seen and that share no topology."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from dilo_backend.data.keys import KeySet
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.bodies.shapes import load_anny
from dilo_backend.errors import FitError, InputError
from dilo_backend.geometry.fields import closest, lengths, ramp
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.model.dilo import Kind
from dilo_backend.model.storage import load_model
from dilo_backend.transfer.key_sets import add_expressions
from dilo_backend.transfer.pipeline import transfer
from scripts.benchmark.heads import Person, person

pytestmark = pytest.mark.anny
NAMES = ["eyeBlinkLeft", "eyeBlinkRight", "jawOpen", "mouthSmileLeft", "mouthPucker", "eyeLookInLeft", "tongueOut"]


@pytest.fixture(scope="module")
def actor():
    return person(0)


@pytest.fixture(scope="module")
def subject():
    return person(1).subdivided()


@pytest.fixture(scope="module")
def shapes(moved, actor, subject):
    result = moved(actor.clip(NAMES), subject.mesh)
    assert result.report.model == "face"
    return dict(zip(NAMES, result.vertices, strict=True))


@pytest.fixture(scope="module")
def added(subject):
    return {name: key.vertices for name, key in add_expressions([KeySet(subject.mesh)])[0].keys.items()}


@pytest.fixture(params=["shapes", "added"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def body():
    anny = load_anny("makehuman", facial_actions="all", local_changes="all", phenotypes="all")
    names = list(anny.facial_action_labels)
    with torch.no_grad():
        rest = anny()["rest_vertices"][0].numpy().astype(np.float32)
        posed = anny(facial_actions=torch.eye(len(names)).double())["rest_vertices"].numpy().astype(np.float32)
    whole = Person(rest, anny.get_triangular_faces().numpy(), dict(zip(names, posed - rest, strict=True)))
    return whole.only(whole.skin)


def turn_of(head, vertices):
    """The rotation vector of the top of a head, in degrees."""
    top = head.vertices[:, 2] > head.vertices[:, 2].max() - 0.05
    motion = Rigid.fitted(head.vertices[top], (vertices - head.vertices)[None, top], np.ones(top.sum()))
    return Rotation.from_matrix(motion.turns[0]).as_rotvec(degrees=True)


def test_expressions_are_near_the_target_s_own(either, subject):
    assert max(subject.error(name, either[name]) for name in NAMES) < 0.45
    assert np.mean([subject.error(name, either[name]) for name in NAMES]) < 0.25


@pytest.mark.parametrize(("side", "other"), [("Left", "Right"), ("Right", "Left")])
def test_a_blink_leaves_no_gap_and_the_other_eye_open(either, subject, side, other):
    blink, at_rest = either[f"eyeBlink{side}"], subject.eye_showing(side, subject.vertices)
    assert at_rest > 0.05
    assert subject.eye_showing(side, blink) < 0.01 * at_rest
    assert subject.eye_showing(other, blink) == subject.eye_showing(other, subject.vertices)


def test_lids_close_over_eyes_that_are_much_wider_than_the_source_s(moved, actor, subject):
    staring = replace(
        subject, vertices=subject.vertices + 2.5 * (subject.actions["eyeWideLeft"] + subject.actions["eyeWideRight"])
    )
    at_rest = staring.eye_showing("Left", staring.vertices)
    assert staring.eye_showing("Left", staring.vertices + staring.actions["eyeBlinkLeft"]) > 0.1 * at_rest
    assert staring.eye_showing("Left", moved(actor.clip(NAMES[:1]), staring.mesh).vertices[0]) < 0.02 * at_rest


def test_the_lower_lip_drops_and_the_upper_does_not_follow(either, subject):
    own, ours = -subject.actions["jawOpen"][:, 2], subject.vertices[:, 2] - either["jawOpen"][:, 2]
    lower, upper = subject.skin & (own > 0.8 * own[subject.skin].max()), subject.skin & (own < 0.1 * own.max())
    upper_lip = upper & (closest(subject.vertices, subject.vertices[lower])[0] < 0.004)
    assert upper_lip.sum() > 50
    assert ours[upper_lip].max() < 0.2 * own.max()
    assert ours[lower].min() > 0.55 * own[subject.skin].max()


def test_eyeballs_and_teeth_move_rigidly_and_the_tongue_goes_with_the_jaw(either, subject):
    tongue = subject.pieces == subject.pieces[lengths(subject.actions["tongueOut"]).argmax()]
    on_jaw = ~subject.skin & (lengths(subject.actions["jawOpen"]) > 0.002)
    for name, part in (("eyeLookInLeft", subject.eyeball("Left")), ("jawOpen", on_jaw & ~tongue)):
        np.testing.assert_allclose(pdist(either[name][part]), pdist(subject.vertices[part]), atol=1e-6)
        assert lengths(either[name] - subject.vertices)[part].max() > 0.004
    assert lengths(either["jawOpen"] - subject.vertices - subject.actions["jawOpen"])[on_jaw].max() < 0.005
    np.testing.assert_array_equal(either["jawOpen"][~subject.skin & ~on_jaw], subject.vertices[~subject.skin & ~on_jaw])


def test_what_the_source_leaves_still_stays_exactly_still(moved, actor, subject):
    near_eye = lengths(actor.vertices - actor.vertices[actor.eyeball("Left")].mean(0)) < 0.025
    frames = np.stack([actor.vertices, actor.vertices + actor.actions["eyeBlinkLeft"] * near_eye[:, None]])
    neutral, blink = moved(Clip(frames, actor.faces, actor.vertices, "source"), subject.mesh).vertices
    np.testing.assert_array_equal(neutral, subject.vertices)
    away = lengths(subject.vertices - subject.vertices[subject.eyeball("Left")].mean(0)) > 0.045
    np.testing.assert_array_equal(blink[away], subject.vertices[away])


def test_a_head_gets_its_own_expressions_back(moved, actor):
    clip = actor.clip(NAMES)
    np.testing.assert_allclose(moved(clip, replace(actor.mesh, name="source")).vertices, clip.vertices, atol=3e-4)


def test_a_bare_mask_moves_teeth_that_it_does_not_have(moved, actor, subject):
    mask = actor.only(actor.skin & (actor.vertices[:, 1] < actor.vertices[:, 1].min() + 0.08))
    blink, jaw = moved(mask.clip(["eyeBlinkLeft", "jawOpen"]), subject.mesh).vertices
    inside = ~subject.skin & (lengths(subject.actions["jawOpen"]) > 0.002)
    assert (
        lengths(jaw - subject.vertices - subject.actions["jawOpen"])[inside].mean()
        < 0.3 * lengths(subject.actions["jawOpen"])[inside].mean()
    )
    np.testing.assert_array_equal(blink[inside], subject.vertices[inside])


def test_a_head_in_any_place_size_and_orientation_with_split_seams_gets_the_same(moved, actor, subject, shapes):
    linear = 40 * Rotation.random(random_state=3).as_matrix()
    corners = (subject.vertices @ linear + 7)[subject.faces].reshape(-1, 3)
    faces = np.arange(len(corners)).reshape(-1, 3)
    faces[::3] = faces[::3, ::-1]
    result = (moved(actor.clip(["jawOpen"]), Mesh(corners, faces)).vertices[0] - 7) @ np.linalg.inv(linear)
    assert lengths(result - shapes["jawOpen"][subject.faces.ravel()]).mean() < 3e-4
    joined = np.zeros(subject.vertices.shape)
    joined[subject.faces.ravel()] = result
    np.testing.assert_array_equal(joined[subject.faces.ravel()], result)


def test_lashes_go_with_the_lid_that_they_grow_from(moved, actor, subject):
    blink = lengths(subject.actions["eyeBlinkLeft"]) * subject.skin
    root = np.where(blink > 0.9 * blink.max(), subject.vertices[:, 1], np.inf).argmin()
    lash = trimesh.creation.box((0.001, 0.008, 0.0003)).apply_translation(subject.vertices[root] - (0, 0.004, 0))
    worn = Mesh(np.vstack([subject.vertices, lash.vertices]), np.vstack([subject.faces, lash.faces + len(blink)]))
    moves = moved(actor.clip(["eyeBlinkLeft"]), worn).vertices[0] - worn.vertices
    assert moves[root, 2] < -0.004
    assert lengths(moves[len(blink) :] - moves[root]).max() < 0.0015


def test_a_turning_head_has_its_rigid_motion_apart(moved, actor, subject, shapes):
    turn = Rotation.from_rotvec((10, 0, 40), degrees=True)
    frame = turn.apply(actor.vertices + actor.actions["jawOpen"]) + 0.3
    result = moved(Clip(frame[None], actor.faces, actor.vertices, "source"), subject.mesh)
    assert lengths(result.deformed[0] - shapes["jawOpen"]).max() < 5e-4
    np.testing.assert_allclose(turn_of(subject, result.vertices[0]), (10, 0, 40), atol=4)


def test_without_a_rest_mesh_the_most_typical_frame_is_neutral(moved, actor, subject, shapes):
    frames = np.insert(actor.clip(NAMES[:4]).vertices, 3, actor.vertices, 0)
    result = moved(Clip(frames, actor.faces, name="source"), subject.mesh)
    np.testing.assert_allclose(result.vertices[2:4], [shapes["jawOpen"], subject.vertices], atol=1e-6)


def test_the_face_is_found_on_a_body_which_stays_still(moved, actor, body):
    jaw = moved(actor.clip(["jawOpen"]), body.mesh).vertices[0]
    assert body.error("jawOpen", jaw) < 0.3
    below = body.vertices[:, 2] < body.vertices[:, 2].max() - 0.35
    np.testing.assert_array_equal(jaw[below], body.vertices[below])


def test_a_body_that_bows_and_talks_passes_on_both(moved, body):
    other = replace(body, faces=body.faces[::-1]).transformed(np.diag([1.15, 1.1, 0.95]))
    waist = body.vertices[:, 2].max() - 0.65

    def bowed(vertices):
        share = ramp(body.vertices[:, 2:], waist - 0.1, waist + 0.1) * (np.abs(body.vertices[:, :1]) < 0.22)
        arms = vertices - (0, 0, waist)
        return vertices + share * (Rotation.from_euler("x", 12, degrees=True).apply(arms) - arms)

    frames = np.stack([bowed(body.vertices), bowed(body.vertices + body.actions["eyeBlinkLeft"])])
    result = moved(Clip(frames, body.faces, body.vertices), other.mesh)
    assert result.report.model == "body"
    assert turn_of(other, result.vertices[1])[0] > 8
    lid = other.actions["eyeBlinkLeft"][:, 2] < -0.007
    assert (result.vertices[1] - result.vertices[0])[lid, 2].max() < -0.004


def test_a_head_onto_something_without_a_face_is_an_error(moved, actor):
    egg = trimesh.creation.icosphere(3).apply_scale((0.8, 1, 1.2))
    with pytest.raises(FitError, match="No face was found on egg"):
        moved(actor.clip(NAMES), Mesh(egg.vertices, egg.faces, "egg"))


def test_a_face_model_without_named_expressions_carries_the_skin_s_moves(actor):
    model, other = load_model("face"), person(1)
    model.named_poses, model.kind = {}, Kind.SURFACE
    result = transfer(actor.clip(["jawOpen"]), other.mesh, model)
    assert other.error("jawOpen", result.vertices[0]) < 0.35
    with pytest.raises(InputError, match="source is a single pose"):
        transfer(replace(actor.clip(["jawOpen"]), rest=None), other.mesh, model)


def test_add_expressions_gives_the_52_arkit_names(added, subject):
    assert list(added) == sorted(subject.actions)
    assert len(added) == 52


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_mask_on_either_face_keeps_the_rest_exactly_still(moved, actor, subject, side):
    both = actor.vertices + actor.actions["eyeBlinkLeft"] + actor.actions["eyeBlinkRight"]
    clip, mesh = Clip(both[None], actor.faces, actor.vertices, "source"), subject.mesh
    if side == "source":
        clip = replace(clip, mask=actor.vertices[:, 0] > 0)
    else:
        mesh = replace(mesh, mask=subject.vertices[:, 0] > 0)
    result, right = moved(clip, mesh).vertices[0], subject.vertices[:, 0] < -0.01
    np.testing.assert_array_equal(result[right], subject.vertices[right])
    assert subject.eye_showing("Left", result) < 0.5 * subject.eye_showing("Left", subject.vertices)
