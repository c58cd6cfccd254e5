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
def giver():
    return person(0)


@pytest.fixture(scope="module")
def taker():
    return person(1).subdivided()


@pytest.fixture(scope="module")
def shapes(moved, giver, taker):
    result = moved(giver.clip(NAMES), taker.mesh)
    assert result.report.model == "face"
    return dict(zip(NAMES, result.vertices, strict=True))


@pytest.fixture(scope="module")
def added(taker):
    return {name: key.vertices for name, key in add_expressions([KeySet(taker.mesh)])[0].keys.items()}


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


def test_expressions_are_near_the_target_s_own(either, taker):
    assert max(taker.error(name, either[name]) for name in NAMES) < 0.45
    assert np.mean([taker.error(name, either[name]) for name in NAMES]) < 0.25


@pytest.mark.parametrize(("side", "other"), [("Left", "Right"), ("Right", "Left")])
def test_a_blink_leaves_no_gap_and_the_other_eye_open(either, taker, side, other):
    blink, at_rest = either[f"eyeBlink{side}"], taker.eye_showing(side, taker.vertices)
    assert at_rest > 0.05
    assert taker.eye_showing(side, blink) < 0.01 * at_rest
    assert taker.eye_showing(other, blink) == taker.eye_showing(other, taker.vertices)


def test_lids_close_over_eyes_that_are_much_wider_than_the_source_s(moved, giver, taker):
    staring = replace(
        taker, vertices=taker.vertices + 2.5 * (taker.actions["eyeWideLeft"] + taker.actions["eyeWideRight"])
    )
    at_rest = staring.eye_showing("Left", staring.vertices)
    assert staring.eye_showing("Left", staring.vertices + staring.actions["eyeBlinkLeft"]) > 0.1 * at_rest
    assert staring.eye_showing("Left", moved(giver.clip(NAMES[:1]), staring.mesh).vertices[0]) < 0.02 * at_rest


def test_the_lower_lip_drops_and_the_upper_does_not_follow(either, taker):
    own, ours = -taker.actions["jawOpen"][:, 2], taker.vertices[:, 2] - either["jawOpen"][:, 2]
    lower, upper = taker.skin & (own > 0.8 * own[taker.skin].max()), taker.skin & (own < 0.1 * own.max())
    upper_lip = upper & (closest(taker.vertices, taker.vertices[lower])[0] < 0.004)
    assert upper_lip.sum() > 50
    assert ours[upper_lip].max() < 0.2 * own.max()
    assert ours[lower].min() > 0.55 * own[taker.skin].max()


def test_eyeballs_and_teeth_move_rigidly_and_the_tongue_goes_with_the_jaw(either, taker):
    tongue = taker.pieces == taker.pieces[lengths(taker.actions["tongueOut"]).argmax()]
    on_jaw = ~taker.skin & (lengths(taker.actions["jawOpen"]) > 0.002)
    for name, part in (("eyeLookInLeft", taker.eyeball("Left")), ("jawOpen", on_jaw & ~tongue)):
        np.testing.assert_allclose(pdist(either[name][part]), pdist(taker.vertices[part]), atol=1e-6)
        assert lengths(either[name] - taker.vertices)[part].max() > 0.004
    assert lengths(either["jawOpen"] - taker.vertices - taker.actions["jawOpen"])[on_jaw].max() < 0.005
    np.testing.assert_array_equal(either["jawOpen"][~taker.skin & ~on_jaw], taker.vertices[~taker.skin & ~on_jaw])


def test_what_the_source_leaves_still_stays_exactly_still(moved, giver, taker):
    near_eye = lengths(giver.vertices - giver.vertices[giver.eyeball("Left")].mean(0)) < 0.025
    frames = np.stack([giver.vertices, giver.vertices + giver.actions["eyeBlinkLeft"] * near_eye[:, None]])
    neutral, blink = moved(Clip(frames, giver.faces, giver.vertices, "source"), taker.mesh).vertices
    np.testing.assert_array_equal(neutral, taker.vertices)
    away = lengths(taker.vertices - taker.vertices[taker.eyeball("Left")].mean(0)) > 0.045
    np.testing.assert_array_equal(blink[away], taker.vertices[away])


def test_a_head_gets_its_own_expressions_back(moved, giver):
    clip = giver.clip(NAMES)
    np.testing.assert_allclose(moved(clip, replace(giver.mesh, name="source")).vertices, clip.vertices, atol=3e-4)


def test_a_bare_mask_moves_teeth_that_it_does_not_have(moved, giver, taker):
    mask = giver.only(giver.skin & (giver.vertices[:, 1] < giver.vertices[:, 1].min() + 0.08))
    blink, jaw = moved(mask.clip(["eyeBlinkLeft", "jawOpen"]), taker.mesh).vertices
    inside = ~taker.skin & (lengths(taker.actions["jawOpen"]) > 0.002)
    assert (
        lengths(jaw - taker.vertices - taker.actions["jawOpen"])[inside].mean()
        < 0.3 * lengths(taker.actions["jawOpen"])[inside].mean()
    )
    np.testing.assert_array_equal(blink[inside], taker.vertices[inside])


def test_a_head_in_any_place_size_and_orientation_with_split_seams_gets_the_same(moved, giver, taker, shapes):
    linear = 40 * Rotation.random(random_state=3).as_matrix()
    corners = (taker.vertices @ linear + 7)[taker.faces].reshape(-1, 3)
    faces = np.arange(len(corners)).reshape(-1, 3)
    faces[::3] = faces[::3, ::-1]
    result = (moved(giver.clip(["jawOpen"]), Mesh(corners, faces)).vertices[0] - 7) @ np.linalg.inv(linear)
    assert lengths(result - shapes["jawOpen"][taker.faces.ravel()]).mean() < 3e-4
    joined = np.zeros(taker.vertices.shape)
    joined[taker.faces.ravel()] = result
    np.testing.assert_array_equal(joined[taker.faces.ravel()], result)


def test_lashes_go_with_the_lid_that_they_grow_from(moved, giver, taker):
    blink = lengths(taker.actions["eyeBlinkLeft"]) * taker.skin
    root = np.where(blink > 0.9 * blink.max(), taker.vertices[:, 1], np.inf).argmin()
    lash = trimesh.creation.box((0.001, 0.008, 0.0003)).apply_translation(taker.vertices[root] - (0, 0.004, 0))
    worn = Mesh(np.vstack([taker.vertices, lash.vertices]), np.vstack([taker.faces, lash.faces + len(blink)]))
    moves = moved(giver.clip(["eyeBlinkLeft"]), worn).vertices[0] - worn.vertices
    assert moves[root, 2] < -0.004
    assert lengths(moves[len(blink) :] - moves[root]).max() < 0.0015


def test_a_turning_head_has_its_rigid_motion_apart(moved, giver, taker, shapes):
    turn = Rotation.from_rotvec((10, 0, 40), degrees=True)
    frame = turn.apply(giver.vertices + giver.actions["jawOpen"]) + 0.3
    result = moved(Clip(frame[None], giver.faces, giver.vertices, "source"), taker.mesh)
    assert lengths(result.deformed[0] - shapes["jawOpen"]).max() < 5e-4
    np.testing.assert_allclose(turn_of(taker, result.vertices[0]), (10, 0, 40), atol=4)


def test_without_a_rest_mesh_the_most_typical_frame_is_neutral(moved, giver, taker, shapes):
    frames = np.insert(giver.clip(NAMES[:4]).vertices, 3, giver.vertices, 0)
    result = moved(Clip(frames, giver.faces, name="source"), taker.mesh)
    np.testing.assert_allclose(result.vertices[2:4], [shapes["jawOpen"], taker.vertices], atol=1e-6)


def test_the_face_is_found_on_a_body_which_stays_still(moved, giver, body):
    jaw = moved(giver.clip(["jawOpen"]), body.mesh).vertices[0]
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


def test_a_head_onto_something_without_a_face_is_an_error(moved, giver):
    egg = trimesh.creation.icosphere(3).apply_scale((0.8, 1, 1.2))
    with pytest.raises(FitError, match="No face was found on egg"):
        moved(giver.clip(NAMES), Mesh(egg.vertices, egg.faces, "egg"))


def test_a_face_model_without_named_expressions_carries_the_skin_s_moves(giver):
    model, other = load_model("face"), person(1)
    model.named_poses, model.kind = {}, Kind.SURFACE
    result = transfer(giver.clip(["jawOpen"]), other.mesh, model)
    assert other.error("jawOpen", result.vertices[0]) < 0.35
    with pytest.raises(InputError, match="source is a single pose"):
        transfer(replace(giver.clip(["jawOpen"]), rest=None), other.mesh, model)


def test_add_expressions_gives_the_52_arkit_names(added, taker):
    assert list(added) == sorted(taker.actions)
    assert len(added) == 52


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_mask_on_either_face_keeps_the_rest_exactly_still(moved, giver, taker, side):
    both = giver.vertices + giver.actions["eyeBlinkLeft"] + giver.actions["eyeBlinkRight"]
    clip, mesh = Clip(both[None], giver.faces, giver.vertices, "source"), taker.mesh
    if side == "source":
        clip = replace(clip, mask=giver.vertices[:, 0] > 0)
    else:
        mesh = replace(mesh, mask=taker.vertices[:, 0] > 0)
    result, right = moved(clip, mesh).vertices[0], taker.vertices[:, 0] < -0.01
    np.testing.assert_array_equal(result[right], taker.vertices[right])
    assert taker.eye_showing("Left", result) < 0.5 * taker.eye_showing("Left", taker.vertices)
