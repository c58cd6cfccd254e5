"""Finding a skeleton on a mesh: any way up, with what it carries and stands on, and as the user overrules it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.ndimage import binary_closing, binary_fill_holes
from scipy.spatial.transform import Rotation

from dilo_backend import Clip, FitError, Hints, InputError, Mesh, rig
from dilo_backend.cache import Cache
from dilo_backend.datasets.bodies.poses import angles_to_rotations
from dilo_backend.datasets.rigged.poses import Poser
from dilo_backend.datasets.stand_ins.quadruped import voxel_surface
from dilo_backend.model.rigged.mannequin import reposed
from dilo_backend.registration.meshes import doubt_about, rig_of
from dilo_backend.registration.prepare import prepare
from dilo_backend.registration.rig.edge_loops import levelled
from dilo_backend.registration.rig.symmetry import has_lost_limb
from dilo_backend.training.rigged.regressor import joint_regressor
from scripts.benchmark.error import pose_error
from scripts.demo.puppet import BONES, assembled, puppet
from scripts.demo.walk import walk

FIGURE = puppet()
NAMES = {
    "UpperArm": "Arm",
    "LowerArm": "ForeArm",
    "Hand": "Hand",
    "UpperLeg": "UpLeg",
    "LowerLeg": "Leg",
    "Foot": "Foot",
}
LIMBS = {side + name: side + own for name, own in NAMES.items() for side in ("Left", "Right")}
HEIGHT = np.ptp(FIGURE.vertices[:, 2])


def joint_miss(armature, turn=np.eye(3)):  # noqa: B008
    found = armature.joints[[armature.names.index(name) for name in LIMBS]]
    return np.linalg.norm(found - FIGURE.joints[[*map(FIGURE.bones.index, LIMBS.values())]] @ turn.T, axis=1).mean()


def with_box(mesh, size, centre):
    box = trimesh.creation.box(size).subdivide().apply_translation(centre)
    return Mesh(np.vstack([mesh.vertices, box.vertices]), np.vstack([mesh.faces, box.faces + len(mesh.vertices)]))


@pytest.mark.parametrize("degrees", [(0, 0, 0), (130, -90, 0), (70, 180, 0), (-40, 0, 90), (200, 35, 25)])
def test_joints_are_found_any_way_up(body_model, degrees):
    turn = Rotation.from_euler("zxy", degrees, degrees=True).as_matrix()
    armature = rig(Mesh(FIGURE.vertices @ turn.T, FIGURE.faces), body_model).armature
    assert joint_miss(armature, turn) < 0.025 * HEIGHT
    np.testing.assert_allclose(armature.weights.sum(1), 1, atol=1e-5)
    assert armature.bones.shape == (len(FIGURE.vertices), 4)


def test_a_posed_mesh_is_brought_into_a_t_pose(body_model, truth):
    rigged = rig(Mesh(truth[6], FIGURE.faces), body_model, t_pose=True)
    assert (
        pose_error(rigged.vertices[None], FIGURE.vertices[None])
        < 0.025
        < pose_error(truth[6:7], FIGURE.vertices[None]) / 3
    )
    assert rigged.vertices[:, 2].min() == pytest.approx(truth[6, :, 2].min(), abs=1e-4)


def toon_with(depth=0.3, **degrees):
    """A puppet with a large, round head: at rest, and with some bones turned."""
    head = [((0, -0.01, 1.62), (0.29, depth, 0.28)), ((0, -depth, 1.55), (0.02, 0.02, 0.02))]
    toon = assembled(BONES | {"Head": (*BONES["Head"][:2], head)}, 3)
    angles = np.array([[degrees.get(bone, (0, 0, 0)) for bone in toon.bones]], float)
    return toon, toon.posed(angles_to_rotations(toon.bones, angles))[0]


def head_miss(model, toon, posed, given):
    """The rotation vector, in degrees, by which the head of a mesh that is given for a posed toon is misread."""
    head = toon.weights[:, toon.bones.index("Head")] > 0
    before, after = (each[head] - each[head].mean(0) for each in (toon.vertices, posed))
    armature = rig(given, model, draft=True).armature
    found = Rotation.from_matrix(armature.axes[armature.names.index("Head")])
    return np.abs((found.inv() * Rotation.align_vectors(after, before)[0]).as_rotvec(degrees=True))


MID_STRIDE = {"LeftArm": (0, 50, 0), "LeftUpLeg": (-50, 0, 0), "LeftLeg": (60, 0, 0)}


@pytest.mark.parametrize("yaw", [30, 60])
def test_the_turn_of_a_round_head_is_read_from_its_mirror_and_its_edges(body_model, yaw):
    toon, posed = toon_with(Head=(14, 0, yaw), **MID_STRIDE)
    assert head_miss(body_model, toon, posed, Mesh(posed, toon.faces)).max() < 1


def test_the_turn_of_a_head_without_twin_vertices_is_read_from_its_surface(body_model):
    toon, posed = toon_with(depth=0.38, Head=(0, 0, 45), **MID_STRIDE)
    corners, shares = posed[toon.faces], np.random.default_rng(0).dirichlet((1, 1, 1), len(toon.faces))
    # Each triangle is split at a random point.
    middles = len(posed) + np.arange(len(corners))
    faces = np.vstack([np.column_stack([np.roll(toon.faces, turn, 1)[:, :2], middles]) for turn in range(3)])
    given = Mesh(np.vstack([posed, np.vecmat(shares, corners)]), faces)
    assert head_miss(body_model, toon, posed, given)[1:].max() < 4


def test_most_of_a_heads_pitch_is_read_from_edges_that_are_only_roughly_level():
    box = trimesh.creation.box((1, 1.1, 1.2)).subdivide().subdivide().subdivide()
    vertices = box.vertices + np.random.default_rng(0).normal(0, 0.01, box.vertices.shape)
    surface = prepare(Mesh(Rotation.from_euler("x", 20, degrees=True).apply(vertices), box.faces))
    own = np.ones(len(surface.clusters.vertices), bool)
    head, trunk = (Rotation.from_matrix(levelled(surface, own, torch.eye(3), is_head)) for is_head in (True, False))
    assert 10 < head.as_rotvec(degrees=True)[0] < 20
    assert trunk.magnitude() == 0


def test_a_clip_without_a_rest_pose_is_bound_where_its_back_is_straight(body_model):
    skeleton, bends = body_model.rigging.skeleton, np.zeros((2, len(body_model.rigging.skeleton)))
    bends[0, skeleton.back] = 22
    turns = Rotation.from_euler("x", (bends @ skeleton.subtrees)[..., None], degrees=True).as_matrix()
    frames = body_model.rigging.mannequin.posed(skeleton, torch.from_numpy(turns).float())
    poses = Clip(frames.numpy(), body_model.template.faces).poses()
    assert rig_of(body_model, poses, Cache()).surface.mesh is poses[1]


def test_a_hand_that_is_lost_inside_the_head_is_noticed_and_a_free_one_is_not(body_model):
    for elbow, is_lost in ((-85, True), (60, False)):
        toon, posed = toon_with(LeftArm=(0, -75, 0), LeftForeArm=(0, elbow, 0), RightUpLeg=(-40, 0, 0))
        bound = rig_of(body_model, [Mesh(posed, toon.faces)], Cache())
        assert has_lost_limb(bound) == is_lost
        assert bool(doubt_about(bound)) == is_lost


def test_a_facing_is_obeyed_even_when_it_is_wrong(body_model, still):
    armature = rig(replace(still, hints=Hints(facing="y")), body_model, draft=True).armature
    assert armature.joints[armature.names.index("LeftHand"), 0] < -0.3


def test_given_joints_are_obeyed_and_take_their_weights_along(body_model, still):
    elbow = np.array([0.58, 0, 1.23])
    armature = rig(replace(still, hints=Hints(joints={"LeftLowerArm": elbow})), body_model).armature
    np.testing.assert_allclose(armature.joints[armature.names.index("LeftLowerArm")], elbow, atol=1e-4)
    above = np.linalg.norm(still.vertices - (0.5, 0, 1.23), axis=1) < 0.05
    assert {armature.names[bone] for bone in armature.bones[above, 0]} == {"LeftUpperArm"}


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"facing": "north"}, "must be one of the axes"),
        ({"facing": "-z", "up": "z"}, "cannot face along -z"),
        ({"joints": {"Hips": (0, np.nan, 0)}}, "three finite"),
        ({"joints": {"Wing": (0, 0, 0)}}, "has all the bones Wing"),
    ],
)
def test_impossible_hints_are_named(body_model, still, hints, cause):
    with pytest.raises(InputError, match=cause):
        rig(replace(still, hints=Hints(**hints)), body_model)


@pytest.mark.parametrize("size", [(0.7, 0.6, 0.1), (12, 12, 0.02)], ids=["pedestal", "ground"])
def test_what_a_character_stands_on_stays_where_it_is(moved, walker, still, truth, size):
    whole, count = with_box(still, size, (0, -0.03, -size[2] / 2)), len(still.vertices)
    result = moved(walker, whole)
    np.testing.assert_allclose(
        result.vertices[:, count:], np.tile(whole.vertices[count:], (len(truth), 1, 1)), atol=1e-4
    )
    assert pose_error(result.vertices[:, :count], truth) < 0.025
    with pytest.raises(InputError, match="stands on a base"):
        result.armature  # noqa: B018


def test_a_rucksack_follows_the_chest_and_a_sword_the_hand(body_model, still):
    dressed = with_box(with_box(still, (0.26, 0.16, 0.34), (0, 0.2, 1.1)), (0.03, 0.7, 0.015), (-0.79, -0.25, 1.21))
    armature = rig(dressed, body_model).armature
    pack, sword = np.split(np.array(armature.names)[armature.bones[len(still.vertices) :, 0]], 2)
    assert set(pack[dressed.vertices[len(still.vertices) :][: len(pack), 1] > 0.15]) <= {"Spine", "Chest", "UpperChest"}
    assert set(sword) == {"RightHand"}


def test_a_character_may_lack_an_arm_as_target_or_source(moved, walker, still, truth):
    kept = FIGURE.weights[:, [FIGURE.bones.index(f"Left{bone}") for bone in ("ForeArm", "Hand")]].sum(1) == 0
    faces = (np.cumsum(kept) - 1)[FIGURE.faces[kept[FIGURE.faces].all(1)]]
    maimed = Mesh(FIGURE.vertices[kept], faces)
    assert pose_error(moved(walker, maimed).vertices, truth[:, kept]) < 0.025
    whole = moved(Clip(truth[:, kept], faces, maimed.vertices), still).vertices
    assert pose_error(whole[:, kept], truth[:, kept]) < 0.02


def test_hands_and_feet_may_float_without_limbs(moved, walker, truth):
    limbs = [FIGURE.bones.index(LIMBS[name]) for name in LIMBS if name.endswith(("Arm", "Leg"))]
    kept = FIGURE.weights[:, limbs].sum(1) == 0
    faces = (np.cumsum(kept) - 1)[FIGURE.faces[kept[FIGURE.faces].all(1)]]
    assert pose_error(moved(walker, Mesh(FIGURE.vertices[kept], faces)).vertices, truth[:, kept]) < 0.03


def test_legs_swing_fully_when_a_robe_hides_the_sources_thighs(moved, still):
    robe = BONES | {"Hips": ("", (0, 0, 0.8), [((0, 0.01, 0.68), (0.2, 0.15, 0.25))])}
    robed = assembled(robe | {"LeftUpLeg": ("Hips", (0.095, 0, 0.78), [((0.095, 0, 0.43), (0.05, 0.05, 0.02))])}, 3)
    result = moved(Clip(walk(robed), robed.faces, robed.vertices), still).vertices
    assert pose_error(result, walk(FIGURE)) < 0.025


def test_a_breath_arrives_as_a_residual_and_a_plain_walk_needs_none(moved, walker, walked):
    assert walked.residual is None
    around = walker.rest - (0, walker.rest[:, 1].mean(), 0.7 * walker.rest[:, 2].max())
    swelling = 0.3 * around * (1, 1, 0) * np.exp(-np.square(around / 0.22).sum(1, keepdims=True))
    breathing = replace(walker, vertices=np.stack([walker.rest, walker.rest + swelling]))
    out, full = moved(breathing, Mesh(walker.rest * (2.2, 2.2, 1.8), walker.faces), contacts=False).vertices
    assert np.vdot(full - out, swelling) / np.vdot(swelling, swelling) == pytest.approx(2, rel=0.4)
    assert np.abs(full - out)[walker.rest[:, 2] < 0.4].max() < 0.01


def test_a_source_without_a_rest_pose_may_have_another_up_axis(moved, walker, still, truth):
    y_up = Rotation.from_euler("x", -90, degrees=True).as_matrix()
    assert pose_error(moved(Clip(walker.vertices @ y_up.T, walker.faces), still).vertices, truth) < 0.025


def test_an_armature_gives_the_results_vertices_with_bones_of_fixed_length(walked, still):
    armature = walked.armature
    rotations, root = armature.poses(walked)
    joints = np.zeros(rotations.shape[:3])
    for bone, parent in enumerate(armature.parents):
        offset = rotations[:, parent] @ (armature.joints[bone] - armature.joints[parent])
        joints[:, bone] = root if parent < 0 else joints[:, parent] + offset
    arms = still.vertices[:, None] - armature.joints[armature.bones]
    each = np.einsum("tvkij,vkj->tvki", rotations[:, armature.bones], arms) + joints[:, armature.bones]
    assert np.abs(np.einsum("vk,tvki->tvi", armature.weights, each) - walked.vertices).mean() < 1e-4


def test_arms_that_are_fused_to_the_body_are_refused(moved, walker):
    angles = np.array([[(0, 88, 0) if bone.endswith("tArm") else (0, 0, 0) for bone in FIGURE.bones]], float)
    hanging = trimesh.Trimesh(FIGURE.posed(angles_to_rotations(FIGURE.bones, angles))[0], FIGURE.faces)
    with pytest.raises(FitError, match="fused to its body"):
        moved(walker, scanned(hanging))


def test_an_arm_inside_the_body_is_refused(moved, walker):
    stout = assembled(BONES | {"LowerBack": (*BONES["LowerBack"][:2], [((0, 0, 0.9), (0.23, 0.2, 0.34))])}, 3)
    skin = scanned(trimesh.Trimesh(stout.vertices, stout.faces))
    vertices = skin.vertices + stout.vertices.min(0) - skin.vertices.min(0)
    arms = vertices - BONES["LeftArm"][1]
    angles = 122 * np.interp(arms[:, 0], (0, 0.08), (0, 1)) * (np.abs(arms[:, 2]) < 0.09)
    sunk = Rotation.from_euler("y", angles[:, None], degrees=True).apply(arms) + BONES["LeftArm"][1]
    with pytest.raises(FitError, match="inside its body"):
        moved(walker, Mesh(sunk, skin.faces))


def test_the_joint_regressor_finds_the_joints_of_a_pose_that_it_was_not_fitted_to(body_model):
    skeleton, mannequin = body_model.rigging.skeleton, body_model.rigging.mannequin
    torch.manual_seed(7)
    rotations = Poser(skeleton)(torch.zeros(4, dtype=torch.bool), torch.zeros(len(skeleton), 3))
    found = joint_regressor(skeleton, [mannequin]) @ (3 * mannequin.posed(skeleton, rotations) + 5)
    assert ((found - 5) / 3 - reposed(skeleton, mannequin.build.joints, rotations)).norm(dim=2).mean() < 0.002


def scanned(mesh):
    """One skin around all the pieces, as a scan would have."""
    cells = np.round(mesh.subdivide().subdivide().vertices / 0.015).astype(int)
    inside = np.zeros(np.ptp(cells, axis=0) + 9, bool)
    inside[tuple((cells - cells.min(0) + 4).T)] = True
    corners, faces = voxel_surface(binary_fill_holes(binary_closing(inside, iterations=2)))
    return Mesh(0.015 * trimesh.smoothing.filter_taubin(trimesh.Trimesh(corners, faces, process=False)).vertices, faces)
