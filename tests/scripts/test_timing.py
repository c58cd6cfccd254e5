"""Clips keep their length in seconds, and scenes their frame rate, whatever files they pass through."""

import bpy
import numpy as np
import pytest

from blender_addon.batch import loading
from blender_addon.batch.jobs import Input, Job, Settings
from blender_addon.batch.timing import animated_blocks, at_rate, retime
from blender_addon.client.client import finished
from blender_addon.scene.files import frame_rate, import_with_timing
from blender_addon.scene.read.source import Source
from dilo_backend.data.formats.gltf_file import GltfFile
from tests.scenes import shown
from tests.scripts.clips import add_dancer, add_hero, new_scene, save
from tests.scripts.reimport import gap, load, points
from tests.scripts.running import batch, jobs_in

# At 30 frames a second, it ends between frames at 24 and at 25.
FRAMES, SECONDS = range(14), 13 / 30


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timing")
    new_scene(30, FRAMES[0], FRAMES[-1])
    add_dancer(FRAMES)
    for suffix in ("blend", "glb", "fbx", "abc", "usdc"):
        save(folder / f"loop.{suffix}")
    new_scene(25, 5, 90)
    add_hero()
    save(folder / "shot.blend")
    return folder


def imported_clip(path):
    """An export's meshes, and the first and last frame of its animation at the rate that the scene then has."""
    scene = new_scene(60, 0, 0)
    objects, limits = import_with_timing(path, None)
    first, last = limits or (bpy.data.actions[0].frame_range if bpy.data.actions else (0, scene.frame_end))
    return [obj for obj in objects if obj.type == "MESH"], first, last


def glb_times(path):
    file = GltfFile(path)
    return file.array(file.tree["animations"][0]["samplers"][0]["input"]).ravel()


@pytest.mark.parametrize("suffix", ["blend", "glb", "fbx", "abc", "usdc"])
def test_a_source_of_another_rate_is_read_in_time_and_leaves_the_scenes_timing(folder, suffix):
    load(folder / "loop.blend")
    truth = shown(bpy.data.objects["Dancer"], [0, 6, 12, 13])
    source = Input("loop", folder / f"loop.{suffix}")
    loaded = loading.load(Job(folder / "shot.blend", source, (Input("Hero"),), (), Settings()))
    scene = bpy.context.scene
    assert (frame_rate(), scene.frame_start, scene.frame_end) == (25, 5, 90)
    assert loaded.takes[0].times == pytest.approx([*range(11), 25 * SECONDS], abs=0.01)
    with at_rate(25 * loaded.speed):
        frames = finished(Source(loaded.source, loaded.takes).read(slice(None)))
    assert gap(frames[[0, 5, 10, 11]], truth) < 0.005


def test_a_result_plays_in_step_with_its_source_in_the_users_scene(folder, tmp_path):
    words = "--source", folder / "loop.fbx", "--target", "Hero", "--model", "none", "--output", tmp_path / "out.blend"
    assert batch(folder / "shot.blend", *words) == 0
    load(tmp_path / "out.blend")
    scene = bpy.context.scene
    assert (frame_rate(), scene.frame_start, scene.frame_end) == (25, 5, 90)
    hero = scene.objects["Hero"]
    for block in (hero, hero.data.shape_keys):
        assert block.animation_data.action.frame_range[:] == pytest.approx((0, 25 * SECONDS), abs=0.01)
    assert gap(shown(hero, [0]), shown(hero, [25 * SECONDS])) < 0.01
    source, target = (shown(scene.objects[name], range(11)) for name in ("Dancer (source)", "Hero"))
    assert [np.abs(source - pose).mean((1, 2)).argmin() for pose in target] == [*range(11)]
    assert gap(source[[0, 5]], shown(load(folder / "loop.blend")[0], [0, 6])) < 0.005


@pytest.mark.parametrize("suffix", ["glb", "fbx", "abc", "usdc"])
def test_an_exported_loop_is_as_long_as_its_source_and_closes(folder, tmp_path, suffix):
    output, report = tmp_path / f"out.{suffix}", tmp_path / "report.json"
    words = "--source", folder / "loop.glb", "--target", "Hero", "--model", "none", "--report", report
    assert batch(folder / "shot.blend", *words, "--output", tmp_path / "out.blend", "--output", output) == 0
    meshes, first, last = imported_clip(output)
    assert (last - first) / frame_rate() == pytest.approx(SECONDS, abs=1e-3)
    start, middle, end = points(meshes, [0, round(last / 4), round(last)])
    assert gap([start], [end]) < 0.01 and gap([start], [middle]) > 0.2
    assert jobs_in(report)[0]["fps"] == (25 if suffix == "glb" else 30)


def test_a_step_that_does_not_divide_a_clip_leaves_its_length(folder, tmp_path):
    words = "--source", folder / "loop.fbx", "--target", folder / "shot.blend", "--model", "none", "--step", 4
    assert batch(*words, "--output", tmp_path / "out.glb", "--output", tmp_path / "out.fbx") == 0
    assert glb_times(tmp_path / "out.glb") * 30 == pytest.approx([0, 4, 8, 12, 13])
    _, first, last = imported_clip(tmp_path / "out.fbx")
    assert (last - first) / frame_rate() == pytest.approx(SECONDS, abs=1e-3)


def test_exports_play_as_the_scene_does_under_time_stretching(tmp_path):
    new_scene(30).render.frame_map_new = 200
    add_dancer(FRAMES)
    add_hero()
    outputs = tmp_path / "out.glb", tmp_path / "out.fbx"
    words = "--source", "Dancer", "--target", "Hero", "--model", "none", "--output", outputs[0], "--output", outputs[1]
    assert batch(save(tmp_path / "slow.blend"), *words) == 0
    for output in outputs:
        meshes, first, last = imported_clip(output)
        assert (last - first) / frame_rate() == pytest.approx(2 * SECONDS, abs=1e-3)
        start, middle, end = points(meshes, [0, round(last / 4), round(last)])
        assert gap([start], [end]) < 0.01 and gap([start], [middle]) > 0.2


def test_a_blend_file_gives_the_scene_that_it_opens_with(folder, tmp_path):
    new_scene(24).name = "Shot"
    add_hero()
    for name in ("Archive", "Trash"):
        (draft := add_hero("Draft")).users_collection[0].objects.unlink(draft)
        bpy.data.scenes.new(name).collection.objects.link(draft)
    words = "--source", folder / "loop.blend", "--target", save(tmp_path / "hero.blend"), "--model", "none"
    assert batch(*words, "--output", tmp_path / "out.blend") == 0
    assert [obj.name for obj in load(tmp_path / "out.blend")] == ["Hero"]


@pytest.mark.parametrize("factor", [0.8, 2.5])
def test_retimed_strips_play_the_same_at_the_same_second(factor):
    new_scene(30)
    animation = (dancer := add_dancer(FRAMES)).parent.animation_data
    track = animation.nla_tracks.new()
    for start, scale, repeat in ((2, 1, 1), (16, 0.5, 2)):
        strip = track.strips.new("Loop", start, animation.action)
        strip.scale, strip.repeat = scale, repeat
    animation.action, frames = None, np.arange(0.5, 32)
    before = shown(dancer, frames)
    retime(animated_blocks(), factor)
    assert np.ptp(before[16:], axis=0).max() > 0.2
    np.testing.assert_allclose(shown(dancer, factor * frames), before, atol=1e-4)
