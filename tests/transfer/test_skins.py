"""Meshes that have a rig, skeletons that have no mesh, and motion onto a target's own bones."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from dilo_backend import FitError, InputError, Mesh, read_clip, transfer_clip
from dilo_backend.cache import Cache
from dilo_backend.data.bare import bare_clip
from dilo_backend.data.skin import Skin
from dilo_backend.geometry.fields import closest
from dilo_backend.model.rigged.skeleton import load_skeleton
from dilo_backend.registration.own.bones import OwnBones
from dilo_backend.registration.own.evidence import by_shape
from dilo_backend.registration.own.fingers import with_fingers
from dilo_backend.registration.prepare import prepare
from dilo_backend.registration.rig.from_skin import rig_from_skin
from scripts.benchmark.creatures import beast
from tests.rigs import (
    FIGURE,
    HEIGHT,
    POSES,
    Y_UP,
    clip_of,
    game_rig,
    in_pose,
    mesh_of,
    miss,
    transformed,
    write_bvh,
)

A_POSED = in_pose(FIGURE, Arm=50)
GAME_RIG = game_rig(A_POSED)
NAMES = {
    "usual": GAME_RIG.names,
    "nonsense": tuple(f"b{number}" for number in range(len(GAME_RIG.names))),
    "shuffled": tuple(np.random.default_rng(1).permutation(GAME_RIG.names).tolist()),
    "sides exchanged": tuple(
        name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left") for name in GAME_RIG.names
    ),
}


def on_own_bones(result):
    return result.own_armature.vertices(result.own_armature.matrices(result))


@pytest.mark.parametrize("names", NAMES)
def test_a_rig_is_posed_by_the_sources_rotations_whatever_its_bones_are_called(moved, names):
    result = moved(clip_of(FIGURE), mesh_of(replace(GAME_RIG, names=NAMES[names])), contacts=False)
    assert miss(on_own_bones(result), A_POSED.posed(POSES)) < 0.003
    elbow = result.armature.joints[result.armature.names.index("LeftLowerArm")]
    np.testing.assert_allclose(elbow, A_POSED.joints[A_POSED.bones.index("LeftForeArm")], atol=1e-5)


def test_a_rig_may_have_any_scale_up_axis_and_facing(moved):
    turn = Y_UP @ Rotation.from_euler("z", 100, degrees=True).as_matrix()
    result = moved(clip_of(FIGURE), mesh_of(transformed(GAME_RIG, 100 * turn, (300, 20, 0))), contacts=False)
    assert miss(on_own_bones(result) @ turn / 100, A_POSED.posed(POSES)) < 0.003


def test_own_bones_stay_connected_and_show_what_the_vertices_do(moved, walker):
    result = moved(walker, mesh_of(GAME_RIG))
    matrices, joints = (
        result.own_armature.matrices(result),
        np.pad(GAME_RIG.joints, ((0, 0), (0, 1)), constant_values=1),
    )
    own, carried = (np.einsum("tjab,jb->tja", each, joints) for each in (matrices, matrices[:, GAME_RIG.parents]))
    apart = {name for name, gap in zip(GAME_RIG.names, np.abs(own - carried).max((0, 2)), strict=True) if gap > 1e-4}
    assert apart - {"Root", "LeftForeTwist", "RightForeTwist"} == {"LeftFoot", "RightFoot"}
    np.testing.assert_allclose(matrices[:, GAME_RIG.names.index("Root"), :3, :3] - np.eye(3), 0, atol=1e-6)
    assert np.linalg.norm(on_own_bones(result) - result.vertices, axis=2).mean() < 0.005 * HEIGHT


def test_a_sources_bones_are_read_exactly_through_blended_weights(moved):
    blurred = np.exp(-np.linalg.norm(FIGURE.vertices[:, None] - FIGURE.joints, axis=2) / 0.05) + FIGURE.weights / 4
    blurred[blurred < 0.02] = 0
    source = clip_of(replace(FIGURE, weights=blurred / blurred.sum(1, keepdims=True)))
    assert miss(on_own_bones(moved(source, mesh_of(GAME_RIG), contacts=False)), A_POSED.posed(POSES)) < 0.003


@pytest.fixture(scope="module")
def without_model():
    return transfer_clip(clip_of(FIGURE), mesh_of(game_rig(FIGURE)), "none")


def test_bones_that_no_model_knows_are_fitted_to_the_motion(without_model):
    assert miss(on_own_bones(without_model), FIGURE.posed(POSES)) < 0.01


def test_own_bones_need_a_rig_and_a_whole_transfer(moved, walker, walked):
    with pytest.raises(InputError, match="puppet has no armature of its own"):
        _ = walked.own_armature
    with pytest.raises(InputError, match="No bones move puppet"):
        _ = moved(walker, mesh_of(GAME_RIG), strength=0.5).own_armature


def spread_legs():
    angles = [{"L": -20, "R": 20}[name[0]] if name.endswith(("Leg", "Foot")) else 0 for name in FIGURE.bones]
    return Rotation.from_euler("y", np.array(angles)[:, None], degrees=True).as_matrix()


CAPTURES = {
    "named": {},
    "nameless": {"names": [f"joint {number}" for number in range(len(FIGURE.bones))]},
    "legs spread": {"rest": spread_legs()},
    "rest in a heap": {"rest": Rotation.random(len(FIGURE.bones), rng=0).as_matrix()},
}


@pytest.mark.parametrize("kind", CAPTURES)
def test_motion_capture_moves_a_target_from_where_it_stands_on_its_floor(moved, tmp_path, kind):
    standing = np.tile(np.eye(3), (4, len(FIGURE.bones), 1, 1))
    poses, places = np.concatenate([standing, POSES]), [(5, 7 - step, 3) for step in range(4)] + [(5, 3, 3.5)] * 4
    clip = read_clip(write_bvh(tmp_path / "take.bvh", FIGURE, poses, places, **CAPTURES[kind]))
    result = moved(clip, mesh_of(GAME_RIG), contacts=False)
    assert result.times[1] == pytest.approx(1 / 30)
    vertices, truth = on_own_bones(result), A_POSED.posed(poses)
    assert miss(vertices, truth) < 0.003
    assert np.abs(vertices[..., 2].min(1)[:4]).max() < 0.005 * HEIGHT
    travel = (vertices - truth).mean(1)[:4]
    np.testing.assert_allclose(travel, [(0, -step, 0) for step in range(4)], rtol=0.03, atol=0.01)


def test_a_skeleton_of_another_kind_is_refused(body_model, still):
    animal = load_skeleton("quadruped")
    skin = Skin.bare(tuple(f"b{number}" for number in range(len(animal))), animal.parents, animal.joints)
    clip = bare_clip(skin, np.tile(np.eye(4), (2, len(animal), 1, 1)), 24, "dog.bvh")
    with pytest.raises(FitError, match=r"bones of dog\.bvh are not those of a humanoid"):
        transfer_clip(clip, still, body_model)
    with pytest.raises(InputError, match="needs a model with one"):
        transfer_clip(clip, still, "none")


def test_an_animals_skeleton_moves_an_animal(moved):
    animal, horse = load_skeleton("quadruped"), beast(0.75, 1.0, 0.4)
    matrices, leg = np.tile(np.eye(4), (2, len(animal), 1, 1)), animal.index("LeftFrontUpperLeg")
    turn, joint = Rotation.from_euler("x", -50, degrees=True).as_matrix(), animal.joints[leg]
    matrices[1, animal.subtrees[leg], :3] = np.column_stack([turn, joint - turn @ joint])
    clip = bare_clip(Skin.bare(animal.names, animal.parents, animal.joints), matrices, 24, "dog.bvh")
    moves = np.diff(moved(clip, Mesh(horse.vertices, horse.faces)).vertices, axis=0)[0]
    hoofs = horse.weights[:, [horse.bones.index("LeftFront"), horse.bones.index("RightHind")]].T * (
        horse.vertices[:, 2] < 0.1
    )
    lifted, planted = hoofs @ moves / hoofs.sum(1, keepdims=True)
    assert lifted[1] < -0.4 and np.abs(planted).max() < 0.01


def test_bones_that_are_shaped_like_a_persons_do_not_make_a_wing_one(body_model):
    skin, slab = clip_of(FIGURE).hints.skin, trimesh.creation.icosphere(4)
    vertices = (slab.vertices * (3, 0.4, 0.15) + (0, 0, 1)).astype(np.float32)
    weights = np.eye(len(skin.names))[closest(vertices, skin.joints)[1]]
    weights[: len(skin.names)] = np.eye(len(skin.names))
    names = tuple(f"b{number}" for number in range(len(skin.names)))
    wing = replace(skin, names=names, vertices=vertices, faces=slab.faces, weights=weights)
    assert rig_from_skin(body_model.rigging, prepare(mesh_of(wing)), Cache()) is None


@pytest.mark.parametrize("name", ["humanoid", "quadruped"])
def test_a_skeletons_own_shape_tells_all_its_bones(name):
    skeleton = load_skeleton(name)
    order = np.random.default_rng(0).permutation(len(skeleton))
    parents = np.append(order.argsort(), -1)[skeleton.parents[order]]
    turn = Y_UP @ Rotation.from_euler("z", 140, degrees=True).as_matrix()
    ends = np.flatnonzero(skeleton.subtrees.sum(1) == 1)
    joints = np.vstack([skeleton.joints[order], skeleton.joints[ends] + 0.01 * skeleton.directions[ends]]) @ turn.T
    names = (*(skeleton.names[bone] if skeleton.names[bone] == "Head" else "" for bone in order), *[""] * len(ends))
    skin = Skin.bare(("",) * len(joints), np.append(parents, order.argsort()[ends]), joints)
    bones = OwnBones(prepare(mesh_of(skin)))
    if name == "quadruped":
        assert by_shape(skeleton, bones) is None
        bones = OwnBones(prepare(mesh_of(replace(skin, names=names))))
    found = with_fingers(skeleton, bones, by_shape(skeleton, bones).found, bones.named(skeleton))
    np.testing.assert_array_equal(found, order.argsort())


def test_without_a_model_the_parts_become_one_tree_of_bones(without_model):
    result, armature = without_model, without_model.armature
    assert 10 < len(armature.names) <= 80
    assert armature.parents[0] == -1 and (armature.parents[1:] >= 0).all()
    assert (armature.parents < np.arange(len(armature.names))).all()
    turns, root = armature.poses(result)
    joints = np.repeat(root[:, None], len(armature.names), 1)
    for bone, parent in enumerate(armature.parents[1:], 1):
        joints[:, bone] = joints[:, parent] + turns[:, parent] @ (armature.joints[bone] - armature.joints[parent])
    arms = FIGURE.vertices[:, None] - armature.joints[armature.bones]
    moved = joints[:, armature.bones] + np.einsum("tvnab,vnb->tvna", turns[:, armature.bones], arms)
    vertices = (armature.weights[..., None] * moved).sum(2)
    assert np.linalg.norm(vertices - result.vertices, axis=2).mean() < 0.01 * HEIGHT
    knee = FIGURE.joints[FIGURE.bones.index("LeftLeg")]
    assert np.linalg.norm(armature.joints - knee, axis=1).min() < 0.03 * HEIGHT
