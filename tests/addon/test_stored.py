"""A .blend file of format version 1, which every later release must open.

In it 'Taker' was given the actions Kick and Wave of 'Giver', as compact keys on strips. It is half a mesh on an
armature, and has a sword on a bone and two landmarks.
"""

from pathlib import Path

import bpy
import numpy as np
import pytest

from blender_addon.scene.characters import character_of
from blender_addon.scene.write.marking import landmark_numbers
from tests.scenes import select, shown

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


def test_a_newer_release_s_record_is_refused(target):
    target["dilo"]["format_version"] += 1
    with pytest.raises(RuntimeError, match="'Taker' was changed by a newer release"):
        bpy.ops.dilo.remove()
