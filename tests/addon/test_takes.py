"""Which frames are transferred, and how they are stored."""

import bpy
import numpy as np
import pytest

from blender_addon.scene.objects import triangles
from blender_addon.scene.playback import players
from blender_addon.scene.read.source import read_vertices
from scripts.benchmark.error import pose_error
from scripts.demo.objects import add_clip, add_mesh
from scripts.demo.puppet import puppet
from tests.scenes import add_rigged, select, shown, snapshot

pytestmark = pytest.mark.usefixtures("addon")
FIGURE = puppet(2)
KICK, WAVE = range(3, 10), range(1, 6)


@pytest.fixture
def settings():
    bpy.ops.wm.read_homefile(use_empty=True)
    return bpy.context.scene.dilo


@pytest.fixture
def source(settings):
    return add_rigged("Source", FIGURE)


@pytest.fixture(autouse=True)
def target(source):
    select(source, target := add_mesh("Target", FIGURE.vertices, FIGURE.faces))
    return target


def clips(source):
    wave = shown(source, WAVE)
    source.parent.pose.bones["RightArm"].rotation_euler = (0, 0, 0)
    source.parent.animation_data.action = bpy.data.actions["Kick"]
    return shown(source, KICK), wave


def test_chosen_actions_play_one_after_another_and_the_source_is_as_it_was(settings, source, target):
    settings.frames = "ACTIONS"
    bpy.ops.dilo.choose_actions(which="ALL")
    source.parent.pose.bones["Head"].rotation_quaternion = (0, 0, 0, 1)
    before, posed = snapshot()[0]["Source Rig"], shown(source, [1])
    for _ in range(2):
        bpy.ops.dilo.transfer()
    assert snapshot()[0]["Source Rig"] == before
    np.testing.assert_array_equal(shown(source, [1]), posed)
    source.parent.pose.bones["Head"].rotation_quaternion = (1, 0, 0, 0)
    assert pose_error(shown(target, range(3, 15)), np.concatenate(clips(source))) < 0.005
    for owner, kind in ((target, "Root"), (target.data.shape_keys, "Shapes")):
        assert owner.animation_data.nla_tracks.keys() == ["Kick", "Wave"]
        assert [each.action.name for each in players(owner)] == [f"Target Kick {kind}", f"Target Wave {kind}"]
    bpy.ops.dilo.remove()
    assert (bpy.data.actions.keys(), target.animation_data, target.data.shape_keys) == (["Kick", "Wave"], None, None)


@pytest.mark.parametrize("keying", ["COMPACT", "PER_FRAME"])
def test_stashed_actions_each_play_on_their_own_frames(settings, source, target, keying):
    settings.frames, settings.layout, settings.keying = "ACTIONS", "ACTIONS", keying
    bpy.ops.dilo.choose_actions(which="ALL")
    bpy.ops.dilo.transfer()
    kick, wave = clips(source)
    assert pose_error(shown(target, KICK), kick) < 0.005
    for owner in (target, target.data.shape_keys):
        for track in owner.animation_data.nla_tracks:
            track.mute = track.name != "Wave"
    assert pose_error(shown(target, WAVE), wave) < 0.005


@pytest.mark.parametrize("layout", ["STRIPS", "ACTIONS"])
def test_actions_that_start_and_end_between_frames_keep_their_length(settings, source, target, layout):
    for name, limits in (("Kick", (3.25, 8.5)), ("Wave", (1.5, 4.75))):
        bpy.data.actions[name].use_frame_range, bpy.data.actions[name].frame_range = True, limits
    settings.frames, settings.layout = "ACTIONS", layout
    bpy.ops.dilo.choose_actions(which="ALL")
    bpy.ops.dilo.transfer()
    for owner in (target, target.data.shape_keys):
        assert [strip.action.frame_range[:] for strip in players(owner)] == [(3.25, 8.5), (1.5, 4.75)]
        places = [(strip.frame_start, strip.frame_end) for strip in players(owner)]
        assert places == [(3.25, 8.5), (10, 13.25) if layout == "STRIPS" else (1.5, 4.75)]
    if layout == "STRIPS":
        assert pose_error(shown(target, [10, 10.5, 13.25]), shown(source, [1.5, 2, 4.75])) < 0.005
    bpy.ops.dilo.remove()
    assert bpy.data.actions.keys() == ["Kick", "Wave"]


def test_no_ticked_action_is_an_error(settings):
    settings.frames = "ACTIONS"
    with pytest.raises(RuntimeError, match="Choose at least one action"):
        bpy.ops.dilo.transfer()


def test_the_current_pose_is_one_key_that_holds(settings, source, target):
    settings.frames = "POSE"
    posed = shown(source, [4])
    bpy.ops.dilo.transfer()
    assert len(target.data.shape_keys.key_blocks) == 2
    assert pose_error(shown(target, [1, 4, 20]), posed.repeat(3, 0)) < 0.005


def test_the_current_pose_is_taken_and_left_as_it_is_shown_keyed_or_not(settings, source, target):
    settings.frames = "POSE"
    source.parent.pose.bones["RightArm"].rotation_euler = (0, -0.8, 0)
    posed = read_vertices(source)
    bpy.ops.dilo.transfer()
    np.testing.assert_array_equal(read_vertices(source), posed)
    assert pose_error(read_vertices(target)[None], posed[None]) < 0.005


def volumes(obj, frames):
    corners = shown(obj, frames)[:, triangles(obj.data)].astype(np.float64)
    return np.linalg.det(corners).sum(1) / 6


def test_a_spinning_character_keeps_its_volume_between_frames_and_steps(settings, source, target):
    rig = source.parent
    for frame, rig.rotation_euler in ((1, (0, 0, 0)), (14, (2, 0, 9))):
        rig.keyframe_insert("rotation_euler", frame=frame)
    settings.frame_step, (still,) = 2, volumes(target, [1])
    bpy.ops.dilo.transfer()
    assert tuple(target.animation_data.action.frame_range) == (1, 14)
    np.testing.assert_allclose(volumes(target, np.arange(1, 15, 0.5)), still, rtol=0.03)


def test_compact_keys_are_few_and_within_the_tolerance(settings, target, walker):
    select(add_clip("Walker", walker), target)
    played, counts, settings.contacts = {}, {}, False
    for settings.keying, settings.tolerance in (("PER_FRAME", 1), ("COMPACT", 0.3), ("COMPACT", 0.05)):
        bpy.ops.dilo.transfer()
        key = round(settings.tolerance, 2)
        played[key], counts[key] = shown(target, range(1, 29)), len(target.data.shape_keys.key_blocks) - 1
    assert counts[0.3] < counts[0.05] < counts[1] == 28
    assert counts[0.3] < 10
    for share in (0.3, 0.05):
        assert np.linalg.norm(played[share] - played[1], axis=2).max() < share / 100 * np.ptp(FIGURE.vertices[:, 2])


def test_in_place_keeps_the_poses_and_heights_and_drops_the_travel(settings, target, walker):
    select(add_clip("Walker", walker), target)
    bpy.ops.dilo.transfer()
    travelling = shown(target, range(1, 29))
    settings.in_place = True
    bpy.ops.dilo.transfer()
    staying = shown(target, range(1, 29))
    assert np.ptp(travelling.mean(1)[:, 1]) > 0.9
    assert np.abs(staying.mean(1) - FIGURE.vertices.mean(0))[:, :2].max() < 0.08
    assert np.ptp(travelling - staying, axis=1).max() < 1e-4
    np.testing.assert_allclose(staying[..., 2], travelling[..., 2], atol=1e-4)


@pytest.mark.parametrize("reads_scene", [False, True])
def test_a_long_clip_is_read_without_the_rest_of_the_scene_unless_it_depends_on_it(
    settings, source, target, reads_scene
):
    def count(scene, _graph):
        frames_shown.append(scene.name == "Scene")

    driver = source.parent.driver_add("location", 0).driver
    driver.expression = "var / 10" if reads_scene else "frame / 10"
    if reads_scene:
        read = driver.variables.new().targets[0]
        read.id_type, read.id, read.data_path = "SCENE", bpy.context.scene, "frame_current"
    settings.frames, settings.frame_end, frames_shown = "RANGE", 60, []
    bpy.app.handlers.frame_change_post.append(count)
    try:
        bpy.ops.dilo.transfer()
    finally:
        bpy.app.handlers.frame_change_post.remove(count)
    assert (sum(frames_shown) > 60) == reads_scene
    np.testing.assert_allclose(np.ptp(shown(target, [10, 60])[..., 0].mean(1)), 5, rtol=0.02)
