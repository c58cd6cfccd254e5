"""A .blend file of format version 1, which every later release must open.

In it 'Taker' was given the actions Kick and Wave of 'Giver', as compact keys on strips. It is half a mesh on an
armature, and has a sword on a bone and two landmarks.
"""

from pathlib import Path

import bpy
import numpy as np
import pytest

from blender_addon.scene.characters import character_of
from blender_addon.scene.ownership.record import FORMAT_VERSION
from blender_addon.scene.write.marking import landmark_numbers
from tests.scenes import remove, select, shown, transfer

pytestmark = pytest.mark.usefixtures("addon")


@pytest.fixture
def target():
    bpy.ops.wm.open_mainfile(filepath=str(Path(__file__).parents[1] / "fixtures" / "baked-v1.blend"))
    select(target := bpy.data.objects["Taker"])
    return target


def test_it_plays_and_has_its_settings_and_landmarks(target):
    for kick_or_wave in ([3, 9], [10, 14]):
        assert np.ptp(shown(target, kick_or_wave), axis=0).max() > 0.4
    assert bpy.context.scene.dilo.actions.keys() == ["Kick", "Wave"]
    assert landmark_numbers(character_of(target)) == {1, 2}


def test_its_animation_can_be_removed(target):
    whole = len(target.data.vertices)
    bpy.ops.dilo.remove()
    assert len(target.data.vertices) < whole
    assert [each.show_viewport for each in target.modifiers] == [True, True]
    assert bpy.data.objects["Sword"].parent_bone == "RightHand"
    assert bpy.data.actions.keys() == ["Kick", "Wave"]


def test_remove_copes_with_renames_and_leaves_nothing_of_the_transfer(target):
    target.modifiers["Armature"].name, target.modifiers["Mirror"].name = "Skin", "Halves"
    bpy.ops.dilo.remove()
    assert [each.show_viewport for each in target.modifiers] == [True, True]
    assert (target.animation_data, target.data.shape_keys, target.rotation_mode) == (None, None, "XYZ")
    assert not [obj for obj in bpy.data.objects if "dilo" in obj]


def test_an_action_that_the_user_has_renamed_stays_with_its_keys(target):
    bpy.data.actions["Taker Rig Kick Shapes"].name = "Punt"
    bpy.ops.dilo.remove()
    assert bpy.data.actions.keys() == ["Kick", "Punt", "Wave"]
    assert "DiLO_0001" in target.data.shape_keys.key_blocks


def test_a_new_transfer_replaces_it_and_can_be_removed_in_turn(target):
    played, actions = shown(target, [3, 9, 14]), bpy.data.actions.keys()
    transfer(bpy.data.objects["Giver"], target)
    assert (target["dilo"]["format_version"], bpy.data.actions.keys()) == (2, actions)
    assert np.linalg.norm(shown(target, [3, 9, 14]) - played, axis=2).mean() < 0.02
    remove(target)
    assert [each.show_viewport for each in target.modifiers] == [True, True]
    assert (bpy.data.objects["Sword"].parent_bone, bpy.data.actions.keys()) == ("RightHand", ["Kick", "Wave"])


def test_a_newer_release_s_record_is_refused(target):
    target["dilo"]["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(RuntimeError, match="'Taker' was changed by a newer release"):
        bpy.ops.dilo.remove()
