"""A new armature as a transfer's output, and from the Rig button."""

from unittest.mock import MagicMock

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from blender_addon.client.client import Client
from blender_addon.scene.compat import curves_in, key_points
from blender_addon.scene.landmarks import read_joints
from blender_addon.scene.rig.joints import current_guide
from blender_addon.ui.rigging import DILO_OT_confirm_joints
from blender_addon.ui.status import status
from scripts.demo.objects import add_clip, add_mesh
from scripts.demo.puppet import puppet
from scripts.demo.walk import walk
from tests.key_scenes import linked
from tests.scene_state import describe_scene, differences
from tests.scenes import (
    add_half,
    add_performer,
    add_rigged,
    add_stick,
    choose_actions,
    remove,
    save_and_reopen,
    select,
    shown,
    transfer,
)

pytestmark = pytest.mark.usefixtures("addon")
FIGURE, FRAMES = puppet(2), range(1, 6)
HEIGHT = np.ptp(FIGURE.vertices[:, 2])


@pytest.fixture(autouse=True)
def settings(addon):
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.dilo.output = "NEW_ARMATURE"
    return bpy.context.scene.dilo


@pytest.fixture
def source():
    return add_performer(FIGURE)


@pytest.fixture
def target():
    return add_mesh("Target", FIGURE.vertices, FIGURE.faces)


@pytest.fixture
def sent(monkeypatch):
    """The fields of the last request of each kind."""
    requests, send = {}, Client.send
    monkeypatch.setattr(Client, "send", lambda self, op, **own: requests.update({op: own}) or send(self, op, **own))
    return requests


def gap(first, second):
    return np.linalg.norm(first - second, axis=-1).max()


def pressed(operator):
    """Run an operator as its button does, on the ticks of a timer. Blender's module has no event loop for that."""
    methods = {name: getattr(operator, name) for name in ("steps", "invoke", "modal", "_start", "_advance")}
    running, context = type("Running", (), methods)(), MagicMock(mode=bpy.context.mode)
    running.invoke(context, None)
    return running.modal(context, MagicMock(type="TIMER"))


def armatures():
    return sorted(obj.name for obj in bpy.data.objects if obj.type == "ARMATURE")


def weights(obj):
    return [{obj.vertex_groups[each.group].name: each.weight for each in vertex.groups} for vertex in obj.data.vertices]


def test_the_armature_is_as_engines_take_it_and_shows_what_shape_keys_do(walker, target, settings):
    source, frames = add_clip("Walker", walker), range(1, 29)
    transfer(source, target)
    rig, by_bones = target.find_armature(), shown(target, frames)
    bones, curves = rig.data.bones, curves_in(rig.animation_data)
    assert [bone.name for bone in bones if not bone.parent] == ["Hips"] and not target.data.shape_keys
    assert {each.data_path for each in curves if "rotation" not in each.data_path} == {'pose.bones["Hips"].location'}
    assert all(0 < len(own) <= 4 and sum(own.values()) == 1 for own in weights(target))
    for limb in ("UpperArm", "LowerArm", "UpperLeg", "LowerLeg", "Foot"):
        left, right = (np.array(bones[side + limb].matrix_local)[:3, :3] for side in ("Left", "Right"))
        np.testing.assert_allclose(left * (-1, 1, 1), right * [[-1], [1], [1]], atol=0.1)
    assert bones["LeftLowerArm"].matrix_local[1][2] < -0.9 and bones["LeftLowerLeg"].matrix_local[1][2] > 0.9

    settings.keying = "PER_FRAME"
    keyframes = sum(len(curve.keyframe_points) for curve in curves)
    transfer(source, target)
    assert keyframes < 0.7 * sum(len(curve.keyframe_points) for curve in curves_in(rig.animation_data))
    assert gap(by_bones, shown(target, frames)) <= 0.003 * HEIGHT

    settings.output = "SHAPE_KEYS"
    transfer(source, target)
    assert not armatures() and not target.vertex_groups and not target.modifiers
    assert np.linalg.norm(by_bones - shown(target, frames), axis=2).mean() < 0.003 * HEIGHT


def test_the_residual_rides_along_as_shape_keys(source, target, settings):
    source.shape_key_add(name="Basis")
    breath, swell = source.shape_key_add(name="Breath"), np.exp(-(((FIGURE.vertices[:, 2:] - 1) / 0.2) ** 2))
    key_points(breath).foreach_set("co", (FIGURE.vertices * (1 + swell * (0, 0.4, 0))).ravel())
    for frame, breath.value in ((1, 0), (5, 1)):
        breath.keyframe_insert("value", frame=frame)
    transfer(source, target)
    by_bones = shown(target, FRAMES)
    assert target.find_armature() and len(target.data.shape_keys.key_blocks) > 1
    settings.output = "SHAPE_KEYS"
    transfer(source, target)
    assert np.linalg.norm(by_bones - shown(target, FRAMES), axis=2).mean() < 0.003 * HEIGHT


def dressed():
    """A rigged character with a sword on a bone, whose groups' names clash, and of which one masks a modifier."""
    body = add_rigged("Target", FIGURE)
    add_stick("Sword", (0.78, 0, 1.23), (0.78, -0.9, 1.23), body.parent, "LeftHand")
    body.modifiers.new("Smooth", "SMOOTH").vertex_group = "Head"
    return body


def mirrored():
    half = add_half("Target", FIGURE)
    linked("Twin", half.data)
    return half


def carried():
    """It is keyed and constrained, under a parent that moves."""
    body, cart = add_mesh("Target", FIGURE.vertices, FIGURE.faces), linked("Cart", None)
    body.parent = cart
    for frame, cart.location.x, body.rotation_euler.z in ((1, 1, 0), (5, 3, 1)):
        cart.keyframe_insert("location", frame=frame)
        body.keyframe_insert("rotation_euler", frame=frame)
    limit = body.constraints.new("LIMIT_LOCATION")
    limit.use_min_y, limit.min_y = True, 2
    return body


@pytest.mark.parametrize("make", [dressed, mirrored, carried])
def test_outputs_replace_one_another_and_remove_takes_all_back(source, make, tmp_path):
    target = make()
    before, groups, results = describe_scene(), weights(target), []
    for output in ("NEW_ARMATURE", "NEW_ARMATURE", "SHAPE_KEYS", "NEW_ARMATURE"):
        bpy.context.scene.dilo.output = output
        transfer(source, target)
        results.append(shown(target, FRAMES))
    assert gap(results[0], results[1]) < 1e-5 and gap(results[0], results[3]) < 1e-5
    assert np.linalg.norm(results[0] - results[2], axis=2).mean() < 0.005 * HEIGHT
    save_and_reopen(tmp_path / "rigged.blend")
    remove(target := bpy.data.objects["Target"])
    assert not differences(before, describe_scene())
    assert weights(target) == groups and len(bpy.data.armatures) == len(armatures())


def test_a_prop_becomes_the_child_of_the_bone_that_holds_it(source):
    target, sword = dressed(), bpy.data.objects["Sword"]
    transfer(source, target)
    assert (sword.parent, sword.parent_bone) == (target.parent, "LeftHand") and not sword.vertex_groups
    assert target.modifiers[0].object == target.parent
    assert target.modifiers["Smooth"].vertex_group == "Head (before DiLO)"
    grip = np.linalg.norm(FIGURE.vertices - (0.78, 0, 1.23), axis=1).argmin()
    assert np.ptp(np.linalg.norm(shown(sword, FRAMES)[:, 0] - shown(target, FRAMES)[:, grip], axis=1)) < 0.01


def test_a_second_transfer_animates_the_armature_that_the_user_has_moved_and_equipped(source, target):
    transfer(source, target)
    rig, first = target.parent, shown(target, FRAMES)
    add_stick("Sword", (0.78, 0, 1.23), (0.78, -0.9, 1.23), rig, "LeftHand")
    rig.location.x += 2
    rig.animation_data.action.name = "Mine"
    transfer(source, target)
    assert armatures() == ["Source Rig", "Target Rig"] and bpy.data.actions["Mine"].use_fake_user
    assert gap(shown(target, FRAMES), first + np.array([2, 0, 0])) < 1e-4


WORK = {
    "painted": lambda obj: obj.vertex_groups["Head"].add([0], 0.5, "REPLACE"),
    "equipped": lambda obj: add_stick("Sword", (0.78, 0, 1.23), (0.78, -0.9, 1.23), obj.parent, "LeftHand"),
    "constrained": lambda obj: obj.parent.pose.bones["Head"].constraints.new("LIMIT_SCALE"),
    "renamed a bone": lambda obj: setattr(obj.parent.data.bones["Head"], "name", "Skull"),
    "kept the action": lambda obj: setattr(obj.parent.animation_data.action, "use_fake_user", True),
}


@pytest.mark.parametrize("work", WORK)
def test_remove_leaves_an_armature_that_the_user_has_worked_on(source, target, work):
    transfer(source, target)
    WORK[work](target)
    groups = weights(target)
    remove(target)
    assert "kept" in status.progress.text
    assert target.find_armature() == target.parent and weights(target) == groups
    assert gap(shown(target, FRAMES), FIGURE.vertices) < 1e-5


def test_an_armature_that_stays_gives_the_groups_of_the_characters_own_their_names_back(source):
    target = dressed()
    before = shown(target, FRAMES)
    transfer(source, target)
    rig = target.parent
    WORK["painted"](target)
    remove(target)
    assert gap(shown(target, FRAMES), before) < 0.01
    assert "Head (DiLO)" in rig.data.bones and {"Head", "Head (DiLO)"} <= set(target.vertex_groups.keys())


def test_a_result_that_blender_would_not_show_is_rolled_back(source):
    target = dressed()
    before, groups = describe_scene(), weights(target)

    def nudge(scene, *_):
        if "Hips (before DiLO)" in target.vertex_groups:
            target.location.z = scene.frame_current

    bpy.app.handlers.frame_change_pre.append(nudge)
    try:
        with pytest.raises(RuntimeError, match=r"would not show the result.*nudge"):
            transfer(source, target)
    finally:
        bpy.app.handlers.frame_change_pre.remove(nudge)
    target.location.z = 0
    assert not differences(before, describe_scene()) and weights(target) == groups


def test_actions_become_strips_and_may_stay_in_place(source, target, settings):
    choose_actions("Kick", "Wave")
    settings.in_place = True
    transfer(source, target)
    assert [track.name for track in target.parent.animation_data.nla_tracks] == ["Kick", "Wave"]
    assert gap(shown(target, range(3, 15)).mean(1)[:, :2], FIGURE.vertices.mean(0)[:2]) < 0.15


def test_facing_up_and_contacts_reach_the_backend(source, target, settings, sent):
    transfer(source, target)
    assert sent["bind"]["contacts"] and not {"target_facing", "source_up"} & sent["bind"].keys()
    target.rotation_euler.z = np.pi / 2
    settings.contacts, settings.target_facing, settings.source_up = False, "x", "z"
    transfer(source, target)
    assert [sent["bind"][key] for key in ("contacts", "target_facing", "source_up")] == [False, "x", "z"]
    bones = target.parent.data.bones
    assert bones["LeftHand"].head_local.y > 0.5


def test_a_mask_is_refused(source, target, settings):
    settings.strength = 0.5
    with pytest.raises(RuntimeError, match="An armature takes the whole motion"):
        transfer(source, target)


def test_rig_brings_a_posed_character_into_a_t_pose_and_remove_takes_that_back(settings):
    posed = walk(FIGURE)[0]
    target = add_mesh("Target", posed, FIGURE.faces)
    target.shape_key_add(name="Basis")
    key = target.shape_key_add(name="Swollen", from_mix=False)
    key.value, key.data[0].co.x = 0, key.data[0].co.x + 0.1
    hand = posed[FIGURE.weights[:, FIGURE.bones.index("LeftHand")] > 0].mean(0)
    sword = add_stick("Sword", hand, hand + np.array([0.3, 0, 0]), target)
    sword["dilo_prop"] = True
    before, settings.t_pose = describe_scene(), True
    select(target)
    assert bpy.ops.dilo.rig() == {"FINISHED"}
    now = shown(target, [1])[0]
    assert (
        np.linalg.norm((now - now.mean(0)) - (FIGURE.vertices - FIGURE.vertices.mean(0)), axis=1).mean() < 0.05 * HEIGHT
    )
    assert gap(shown(sword, [1])[0, 0], now[FIGURE.weights[:, FIGURE.bones.index("LeftHand")] > 0].mean(0)) < 0.02
    keys = target.data.shape_keys.key_blocks
    assert (keys[1].data[0].co - keys[0].data[0].co).length == pytest.approx(0.1, abs=0.005)
    assert not target.parent.animation_data
    remove(target)
    assert not differences(before, describe_scene())


def test_joints_are_dragged_confirmed_saved_and_obeyed(source, target, sent, tmp_path):
    before = describe_scene()
    select(source, target)
    assert bpy.ops.dilo.check_joints() == {"FINISHED"}
    guide = current_guide()
    assert guide.mode == "EDIT" and sent["rig"]["draft"] and not guide.children
    bpy.ops.dilo.discard_joints()
    assert not differences(before, describe_scene())

    select(source, target)
    bpy.ops.dilo.check_joints()
    knee = current_guide().data.edit_bones["LeftLowerLeg"]
    knee.head.z += 0.08
    knee.parent.tail, place = knee.head, np.array(knee.head)
    assert pressed(DILO_OT_confirm_joints) == {"FINISHED"}
    assert armatures() == ["Source Rig"] and bpy.context.active_object == target and source.select_get()
    save_and_reopen(tmp_path / "confirmed.blend")
    source, target = bpy.data.objects["Source"], bpy.data.objects["Target"]
    target.data.transform(Matrix.Scale(2, 4))
    target.location.x = 1
    transfer(source, target)
    rig = target.parent
    np.testing.assert_allclose(
        rig.matrix_world @ rig.data.bones["LeftLowerLeg"].head_local, 2 * place + (1, 0, 0), atol=0.01
    )
    bpy.ops.dilo.clear_joints()
    assert not read_joints(target)


def test_the_guide_of_a_posed_source_brings_its_rest_shape(source, target):
    bpy.context.scene.frame_set(5)
    select(source, target)
    bpy.ops.dilo.check_joints(character="Source")
    (ghost,) = current_guide().children
    assert ghost.dimensions.z == pytest.approx(HEIGHT, abs=1e-4)
    bpy.ops.dilo.confirm_joints()
    assert gap(read_joints(source)["LeftHand"], np.array([0.7, 0, 1.23])) < 0.08
    assert sorted(bpy.data.meshes.keys()) == ["Source", "Target"]


def test_a_library_override_keeps_its_armature_in_the_saved_file(source, target, tmp_path):
    bpy.data.libraries.write(library := str(tmp_path / "library.blend"), {target})
    bpy.data.meshes.remove(target.data)
    with bpy.data.libraries.load(library, link=True) as (_, taken):
        taken.objects = ["Target"]
    bpy.context.scene.collection.objects.link(taken.objects[0])
    transfer(source, target := taken.objects[0].override_create(remap_local_usages=True))
    result = shown(target, FRAMES)
    save_and_reopen(tmp_path / "shot.blend")
    target = bpy.context.scene.objects["Target"]
    assert gap(shown(target, FRAMES), result) < 1e-5
    remove(target)
    assert armatures() == ["Source Rig"] and gap(shown(target, FRAMES), FIGURE.vertices) < 1e-5
