"""What the user has made or touched is theirs, through Remove and through the next transfer."""

import bpy
import numpy as np
import pytest

from blender_addon.scene.compat import key_positions
from blender_addon.scene.objects import shape_keys
from blender_addon.ui.status import status
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from tests.key_scenes import keyframe, linked
from tests.scene_state import curves, describe_scene, differences
from tests.scenes import add_performer, choose_actions, drive, push_down, remove, select, shown, transfer

pytestmark = pytest.mark.usefixtures("addon")
FIGURE, FRAMES = puppet(2), range(1, 6)
GROWING = [(1, (1, 1, 1)), (5, (2, 2, 2))]


@pytest.fixture
def source():
    bpy.ops.wm.read_homefile(use_empty=True)
    return add_performer(FIGURE)


@pytest.fixture
def target(source):
    return add_mesh("Target", FIGURE.vertices, FIGURE.faces)


def assert_at_rest(obj, scales=(1, 1)):
    np.testing.assert_allclose(shown(obj, [1, 5]), np.multiply.outer(scales, FIGURE.vertices), atol=1e-5)


@pytest.mark.parametrize("pushed", [False, True])
def test_keyframes_added_to_the_result_play_on_after_remove(source, target, pushed):
    transfer(source, target)
    keyframe(target, "scale", GROWING)
    if pushed:
        push_down(target)
    remove(target)
    assert_at_rest(target, (1, 2))
    assert not target.data.shape_keys


@pytest.mark.parametrize("way", ["renamed", "protected", "unassigned", "pushed down"])
def test_a_result_that_is_kept_can_be_played_whole_after_the_next_transfer(source, target, way):
    transfer(source, target)
    first, blocks = shown(target, FRAMES), (target, target.data.shape_keys)
    actions = [block.animation_data.action for block in blocks]
    if way == "pushed down":
        push_down(target.data.shape_keys)
    elif way == "renamed":
        actions[0].name = "Take 1"
    else:
        actions[1].use_fake_user = True
        blocks[1].animation_data.action = None if way == "unassigned" else actions[1]
    choose_actions("Kick")
    transfer(source, fresh := add_mesh("Fresh", FIGURE.vertices, FIGURE.faces))
    transfer(source, target)
    assert "kept '" in status.progress.text
    np.testing.assert_allclose(shown(target, [3, 9]), shown(fresh, [3, 9]), atol=1e-4)
    for key in shape_keys(target):
        key.value = 0
    for block, action in zip(blocks, actions, strict=True):
        animation = block.animation_data
        animation.use_nla, animation.action, animation.action_slot = False, action, action.slots[0]
    np.testing.assert_allclose(shown(target, FRAMES), first, atol=1e-5)


def test_a_kept_result_that_plays_again_is_no_part_of_the_next(source, target):
    transfer(source, target)
    wanted, track = shown(target, FRAMES), push_down(target.data.shape_keys)
    transfer(source, target)
    track.strips[0].mute = False
    transfer(source, target)
    np.testing.assert_allclose(shown(target, FRAMES), wanted, atol=1e-4)


def test_only_the_touched_one_of_several_takes_is_kept(source, target):
    choose_actions("Kick", "Wave")
    transfer(source, target)
    bpy.data.actions["Target Kick Shapes"].name = "Punt"
    transfer(source, target)
    assert len([name for name in bpy.data.actions.keys() if "Wave Root" in name]) == 1  # noqa: SIM118
    assert len([name for name in bpy.data.actions.keys() if "Kick Root" in name]) == 2  # noqa: SIM118


def test_keys_that_are_renamed_sculpted_or_read_by_a_driver_stay_and_the_others_go(source, target):
    bpy.context.scene.dilo.keying = "PER_FRAME"
    transfer(source, target)
    _, _, renamed, sculpted, read, _ = shape_keys(target)
    renamed.name = "Lean"
    sculpted.data[3].co.z += 0.001
    variable = drive(linked("Gauge", None), "location", "var", 0).driver.variables.new()
    variable.targets[0].id, variable.targets[0].data_path = target, f"data.shape_keys.{read.path_from_id('value')}"
    namesake = target.shape_key_add(name="DiLO_0002", from_mix=False)
    namesake.data[0].co.x += 1
    namesake.value = 0
    bpy.context.scene.frame_set(3)
    remove(target)
    assert shape_keys(target).keys() == ["Basis", "Lean", "DiLO_0003", "DiLO_0004", "DiLO_0002"]
    assert_at_rest(target)


@pytest.mark.parametrize("edit", ["move", "subdivide"])
def test_editing_the_mesh_itself_claims_no_key(source, target, edit):
    transfer(source, target)
    select(target)
    target.active_shape_key_index = 0
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.transform.translate(value=(0.1, 0.2, 0.3)) if edit == "move" else bpy.ops.mesh.subdivide()
    bpy.ops.object.mode_set(mode="OBJECT")
    basis = key_positions(shape_keys(target)[0])
    remove(target)
    assert not target.data.shape_keys
    np.testing.assert_allclose(shown(target, [3])[0], basis, atol=1e-6)


@pytest.mark.parametrize("shared", [False, True])
def test_an_edit_of_the_target_s_own_curve_goes_back_with_its_action_unless_that_is_shared(source, target, shared):
    keyframe(target, "location", [(1, (0, 0, 0)), (5, (0, 0, 0))])
    keyframe(target, "scale", [(1, (1, 1, 1)), (5, (1, 1, 1))])
    action = target.animation_data.action
    before = curves(action)
    if shared:
        other = linked("Other", None).animation_data_create()
        other.action, other.action_slot = action, action.slots[0]
    transfer(source, target)
    keyframe(target, "scale", GROWING)
    remove(target)
    assert_at_rest(target, (1, 2))
    assert (target.animation_data.action == action, curves(action) == before) == (not shared, shared)


def test_what_the_user_sets_after_the_transfer_is_not_set_back(source, target):
    keyframe(target, "location", [(1, (0, 0, 0)), (5, (1, 0, 0))])
    first, animation = target.animation_data.action, target.animation_data
    animation.action_blend_type = "COMBINE"
    transfer(source, target)
    animation.action, animation.action_blend_type = (mine := bpy.data.actions.new("Mine")), "ADD"
    remove(target)
    assert (animation.action, animation.action_blend_type, first.use_fake_user) == (mine, "ADD", True)


def test_a_renamed_library_override_still_has_its_record(source, target, tmp_path):
    bpy.data.libraries.write(library := str(tmp_path / "library.blend"), {target})
    bpy.data.batch_remove([target, target.data])
    with bpy.data.libraries.load(library, link=True) as (_, loaded):
        loaded.objects = ["Target"]
    objects = bpy.context.scene.collection.objects
    objects.link(foreign := loaded.objects[0])
    objects.link(target := foreign.override_create())
    objects.unlink(foreign)
    transfer(source, target)
    target.name = "Hero"
    remove(target)
    assert_at_rest(target)


def test_a_failed_second_transfer_undoes_its_taking_back_of_the_first(source, target):
    def shove(*_):
        if target.animation_data.action != earlier:
            target.location.x += 1

    keyframe(target, "scale", [(1, (1, 1, 1)), (5, (1, 1, 1))])
    transfer(source, target)
    keyframe(target, "scale", GROWING)
    keyframe(target, "pass_index", [(1, 0), (5, 5)])
    push_down(target.data.shape_keys)
    before, earlier = describe_scene(), target.animation_data.action
    bpy.app.handlers.frame_change_post.append(shove)
    try:
        with pytest.raises(RuntimeError, match=r"'Target' would not show the result .* the script 'shove'"):
            transfer(source, target)
    finally:
        bpy.app.handlers.frame_change_post.remove(shove)
    assert not differences(describe_scene(), before)
