"""Stylised heads, of other makes than those that the face finder was trained on."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, no_landmarks
from dilo_backend.errors import FitError
from dilo_backend.geometry.fields import closest, lengths
from dilo_backend.geometry.raster import rasterise
from dilo_backend.geometry.surface import area_vectors
from dilo_backend.model.storage import load_model
from dilo_backend.registration.face.register import register_face
from dilo_backend.transfer.pipeline import expressions
from dilo_backend.transfer.route import routes_for
from scripts.benchmark.heads import person
from scripts.benchmark.toons import ANIME_LANDMARKS, anime, doll

NAMES = ["eyeBlinkLeft", "eyeSquintLeft", "eyeLookInLeft", "jawOpen", "mouthClose", "mouthSmileLeft"]


@pytest.fixture(scope="module")
def keys_for(moved):
    """What the model's own expressions add to a mesh, by name."""
    own = expressions(routes_for("face"))
    own = replace(own, vertices=own.vertices[[own.names.index(name) for name in NAMES]], names=())

    def keys(mesh):
        source = own if len(mesh.landmarks) else replace(own, landmarks=no_landmarks())
        return dict(zip(NAMES, moved(source, mesh, keys=True).vertices - mesh.vertices, strict=True))

    return keys


@pytest.fixture(scope="module")
def keys(keys_for):
    return keys_for(anime().mesh)


def marked(head, order=slice(None)):
    front = np.flatnonzero(head.skin & (head.vertices[:, 1] < 0))
    return replace(head.mesh, landmarks=front[closest(ANIME_LANDMARKS, head.vertices[front, ::2])[1]][order])


def teeth_showing(head, vertices):
    """The pixels, each half a millimetre, of what is seen through the mouth."""
    seen = rasterise((vertices - (-0.03, 0, -0.12)) * 2000, head.faces, 160)[1]
    return (~head.skin[head.faces[seen[seen >= 0], 0]]).sum()


def test_lids_shut_over_a_flat_eye_also_with_a_squint_and_the_other_stays_open(keys):
    head = anime()
    at_rest = head.eye_showing("Left", head.vertices)
    assert at_rest > 0.4
    for moves in (keys["eyeBlinkLeft"], keys["eyeBlinkLeft"] + keys["eyeSquintLeft"]):
        assert head.eye_showing("Left", head.vertices + moves) < 0.02 * at_rest
        assert head.eye_showing("Right", head.vertices + moves) > 0.98 * at_rest


def test_a_flat_iris_slides_and_stays_between_its_white_and_the_lids(keys):
    head = anime()
    eye = np.flatnonzero(head.eyeball("Left"))
    iris, looking = eye[len(eye) // 2 :], head.vertices + keys["eyeLookInLeft"]
    assert keys["eyeLookInLeft"][iris, 0].max() < -0.004
    assert head.eye_showing("Left", looking) == pytest.approx(head.eye_showing("Left", head.vertices), rel=0.15)
    assert np.abs(keys["eyeLookInLeft"][iris, 1]).max() < 0.008


def test_lower_teeth_go_rigidly_with_the_jaw_and_closed_lips_hide_them(keys):
    head, jaw = anime(), keys["jawOpen"]
    lower = head.actions["jawOpen"].any(1)
    assert jaw[lower, 2].max() < -0.008
    assert not jaw[~head.skin & ~lower].any()
    np.testing.assert_allclose(pdist((head.vertices + jaw)[lower]), pdist(head.vertices[lower]), atol=1e-6)
    opened = teeth_showing(head, head.vertices + jaw)
    assert opened > 200
    assert teeth_showing(head, head.vertices + jaw + keys["mouthClose"]) < 0.05 * opened


def test_a_stylised_head_passes_its_keys_on(moved, keys):
    head, other = anime(), replace(anime(), faces=anime().faces[::-1]).transformed(np.diag([1.1, 1, 0.9]))
    source = Clip(head.vertices + keys["eyeBlinkLeft"][None], head.faces, head.vertices, "source")
    blink = moved(source, other.mesh, keys=True).vertices[0]
    assert other.eye_showing("Left", blink) < 0.02 * other.eye_showing("Left", other.vertices)


@pytest.mark.anny
def test_a_doll_s_expressions_are_near_its_own(keys_for):
    head = doll(person(3))
    keys = keys_for(head.mesh)
    assert max(head.error(name, head.vertices + keys[name]) for name in ("eyeBlinkLeft", "jawOpen")) < 0.5
    assert head.eye_showing("Left", head.vertices + keys["eyeBlinkLeft"]) < 0.02 * head.eye_showing(
        "Left", head.vertices
    )


def test_a_painted_face_needs_landmarks_and_obeys_them(keys_for):
    head = anime(modelled=False)
    assert register_face(load_model("face"), head.mesh, False, Cache()) is None
    mesh = marked(head)
    keys, (_, upper, _, lower, _, other, *_, chin) = keys_for(mesh), mesh.landmarks
    blink = mesh.vertices + keys["eyeBlinkLeft"]
    assert abs(blink[upper, 2] - blink[lower, 2]) < 0.1 * lengths(mesh.vertices[upper] - mesh.vertices[lower])
    middle, radius = mesh.vertices[[upper, lower]].mean(0), lengths(mesh.vertices[upper] - mesh.vertices[lower]) / 2
    paint = mesh.faces[(lengths(mesh.vertices - middle) < 0.9 * radius)[mesh.faces].any(1)]
    before, after = (np.abs(area_vectors(each, paint)[:, 1]).sum() for each in (mesh.vertices, blink))
    assert after < 0.02 * before
    assert lengths(keys["eyeBlinkLeft"][other]) < 1e-3
    assert keys["jawOpen"][chin, 2] < -0.008


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5, 6, 7, 11, 9, 10, 8], [4, 5, 6, 7, 0, 1, 2, 3, 8, 9, 10, 11]])
def test_landmarks_in_the_wrong_order_are_refused(keys_for, order):
    with pytest.raises(FitError, match="do not outline a face"):
        keys_for(marked(anime(modelled=False), order))
