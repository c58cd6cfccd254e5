"""Which way meshes are matched, with and without a model and landmarks."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from dilo_backend.data.hints import Hints
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import FitError, InputError
from dilo_backend.threads import using_threads
from dilo_backend.transfer.pipeline import transfer
from scripts.benchmark.creatures import beast, trot
from scripts.benchmark.error import pose_error
from scripts.demo.puppet import BONES, assembled
from scripts.demo.walk import walk
from tests.worms import FACES, random_poses, worm

DOG, HORSE = beast(legs=0.4, length=0.9, neck=0.15), beast(legs=0.75, length=1.0, neck=0.4)
TROT = Clip(trot(DOG), DOG.faces, DOG.vertices)


def assert_close(result, truth, still):
    assert pose_error(result.vertices, truth) < 0.3 * pose_error(still[None], truth)


def test_people_take_the_body_model(walker, still):
    assert transfer(walker, still).report.model == "body"


def test_animals_take_the_quadruped_model_any_way_round_and_in_any_pose(moved):
    turn = Rotation.from_euler("z", 180, degrees=True).as_matrix()
    for still, share in ((HORSE.vertices, 0.3), (trot(HORSE)[2], 0.7)):
        result = moved(TROT, Mesh(still @ turn, HORSE.faces), contacts=False)
        assert result.report.model == "quadruped"
        assert pose_error(result.vertices, trot(HORSE) @ turn) < share * pose_error(still[None], trot(HORSE))
    assert {"Head", "Tail", "LeftFrontFoot", "RightBackFoot"} <= set(result.armature.names)


def test_without_a_model_meshes_are_matched_directly_and_the_report_says_so():
    with using_threads(2):  # As users run it. The tests otherwise have one.
        result = transfer(TROT, Mesh(HORSE.vertices, HORSE.faces), "none")
    assert str(result.report).startswith("no model")
    assert_close(result, trot(HORSE), HORSE.vertices)


def test_a_creature_whose_ends_are_alike_needs_its_facing():
    capsule = trimesh.creation.capsule(2, 0.25, count=(16, 16)).subdivide_to_size(0.15)
    rest, along_x = capsule.vertices[:, [0, 2, 1]] * (1, 1, -1), capsule.vertices[:, [2, 0, 1]] * (1, 1, 1)
    rearing = rest + (0, 0, 0.4) * rest[:, 1:2].clip(max=0) ** 2
    source, target = Clip(rearing[None], capsule.faces, rest), Mesh(along_x, capsule.faces, "grub")
    with pytest.raises(FitError, match=r"head of grub cannot be told from its tail\. Give the facing"):
        transfer(source, target, "none")
    source, target = (replace(each, hints=Hints(way, "z")) for each, way in ((source, "-y"), (target, "x")))
    raised = transfer(source, target, "none").vertices[0, :, 2]
    assert raised[along_x[:, 0] > 1].mean() > raised[along_x[:, 0] < -1].mean() + 0.3


def test_an_animal_may_stand_and_face_any_way_at_any_size():
    turn = 50 * Rotation.from_euler("zx", (130, -90), degrees=True).as_matrix().T
    result = transfer(TROT, Mesh(HORSE.vertices @ turn, HORSE.faces), "none")
    assert_close(result, trot(HORSE) @ turn, HORSE.vertices @ turn)


def test_without_a_rest_mesh_the_frame_most_like_the_target_stands_in():
    frames = np.roll(trot(DOG, 8), 2, axis=0)
    result = transfer(Clip(frames, DOG.faces), Mesh(HORSE.vertices, HORSE.faces), "none")
    assert_close(result, np.roll(trot(HORSE, 8), 2, axis=0), HORSE.vertices)


def test_landmarks_decide_which_end_of_a_tentacle_is_which():
    poses, straight = random_poses(5, np.random.default_rng(0)), np.zeros((1, 2, 2))
    rest, still = worm((1, 1, 0.2), straight)[0], worm((1.2, 1.2, 0.2), straight)[0]
    top, bottom, side = rest[:, 2].argmax(), rest[:, 2].argmin(), rest[:, 0].argmax()
    source = Clip(worm((1, 1, 0.2), poses), FACES, rest, landmarks=np.array([top, bottom, side]))
    flipped = still * (1, -1, -1)
    truth = worm((1.2, 1.2, 0.2), poses)
    # Marked end for end, the target must bend as if it stood on its head.
    twin = np.linalg.norm(still[:, None, 2:] - flipped[:, 2:], axis=-1) + 0.1 * np.linalg.norm(
        still[:, None] - flipped, axis=-1
    )
    opposite = twin.argmin(1)
    result = transfer(source, Mesh(still, FACES, landmarks=opposite[source.landmarks]), "none")
    assert pose_error(result.vertices[:, opposite], truth * (1, -1, -1)) < 0.5 * pose_error(still[None], truth)


def test_landmarks_decide_which_way_a_body_without_a_front_faces(walker, body_model):
    flat = {
        name: (parent, (x, 0, z), [((cx, 0, cz), radii) for (cx, _, cz), radii in pieces[:1]])
        for name, (parent, (x, _, z), pieces) in BONES.items()
    }
    figure = assembled(flat, 3)

    def marks(vertices):
        """Both hands and both feet."""
        return np.array([(vertices @ way).argmax() for way in [(1, 0, 0), (-1, 0, 0), (1, 0, -3), (-1, 0, -3)]])

    source = replace(walker, landmarks=marks(walker.rest))
    # The very same mesh, marked as facing one way and then the other.
    for way in ((1, 1, 1), (-1, -1, 1)):
        twins = KDTree(figure.vertices).query(figure.vertices * way)[1]
        target = Mesh(figure.vertices, figure.faces, landmarks=twins[marks(figure.vertices)])
        assert pose_error(transfer(source, target, body_model).vertices[:, twins], walk(figure) * way) < 0.03


@pytest.mark.parametrize(
    "shape",
    [trimesh.creation.box(), trimesh.creation.icosphere(), trimesh.creation.cylinder(0.15, 2), HORSE],
    ids=["cube", "ball", "rod", "horse"],
)
def test_what_cannot_match_a_person_is_an_error_and_not_a_mangled_mesh(walker, shape):
    with pytest.raises(FitError, match=r"prop does not fit the 'body' model.*landmarks.*dilo train"):
        transfer(walker, Mesh(shape.vertices, shape.faces, "prop"))


@pytest.mark.parametrize("shape", [trimesh.creation.icosphere(), trimesh.creation.cone(1, 4)], ids=["ball", "cone"])
def test_an_animal_and_a_limbless_shape_are_too_unlike(shape):
    with pytest.raises(FitError, match="clip and prop are too unlike"):
        transfer(TROT, Mesh(shape.vertices, shape.faces, "prop"), "none")


def test_a_named_model_is_the_only_route():
    with pytest.raises(FitError, match=r"clip does not fit the 'body' model\. "):
        transfer(TROT, Mesh(HORSE.vertices, HORSE.faces), "body")


def test_unpaired_and_stray_landmarks_are_named(walker, still):
    with pytest.raises(InputError, match="has 0 and puppet has 2"):
        transfer(walker, replace(still, landmarks=np.array([1, 2])), "none")
    with pytest.raises(InputError, match="puppet has landmarks outside"):
        replace(still, landmarks=np.array([10**6]))
