"""The batch script as a pipeline runs it: under the bpy module, and under a `blender` on the PATH."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import bpy
import numpy as np
import pytest
import trimesh

from scripts.benchmark.error import pose_error
from scripts.benchmark.heads import person
from scripts.demo.puppet import puppet
from tests.disk import files_of_at_most
from tests.key_scenes import NAMES, values
from tests.scripts.reimport import gap, load, play, play_take, points
from tests.scripts.running import BATCH, KINDS, batch, blender, jobs_in, saved_scene

KICK, WAVE, LATE_WAVE = range(3, 10), range(1, 6), range(10, 15)
MANIFEST = """format_version = 1
scene = "my scene é.blend"
output = 'out\\{target}.blend'

[[source]]
object = "Dancer"
actions = ["Kick", "W*"]

[[target]]
object = "Nobody"

[[target]]
object = "Knight"
without = "Spare [1]"
output = ["out/{target}.blend", "out/{target}.GLB", "out/{target}.fbx"]

[[target]]
object = "Knight"
without = "Spare*"
output = ["out/{target}.abc", "out/{target}.usd"]
"""


@pytest.fixture(scope="module")
def kick(scene):
    load(scene)
    bpy.data.objects["Dancer Rig"].animation_data.action = bpy.data.actions["Kick"]
    bpy.data.objects["Dancer Rig"].pose.bones[0].rotation_euler = 0, 0, 0
    return points([bpy.data.objects["Dancer"]], KICK)


@pytest.fixture(scope="module", params=KINDS)
def farm(request, tmp_path_factory, scene):
    """A folder in which the manifest has run, and how that ended."""
    folder = tmp_path_factory.mktemp(request.param)
    shutil.copy(scene, folder) if request.param == "module" else saved_scene(request.param, folder)
    (folder / "cast.toml").write_text(MANIFEST, "utf-8-sig", newline="\r\n")
    done = blender(request.param, BATCH, "--manifest", folder / "cast.toml")
    return SimpleNamespace(folder=folder, kind=request.param, done=done)


@pytest.fixture(scope="module")
def baked(farm):
    load(farm.folder / "out" / "Knight.blend")
    assert bpy.data.objects["Spare [1]"].hide_render
    knight = [bpy.data.objects[name] for name in ("Knight", "Sword")]
    assert values(knight[0], KICK).min() < -0.1
    return points(knight, [*KICK, *LATE_WAVE])


def test_a_failed_job_is_reported_and_stops_no_other(farm):
    folder, done = farm.folder, farm.done
    nobody, knight, _ = jobs_in(folder / "cast.report.json")
    assert (done.returncode, nobody["state"], knight["state"]) == (1, "failed", "done"), done.stdout + done.stderr
    assert "'Nobody' is neither" in nobody["error"] and nobody["error"] in done.stderr
    assert "Traceback" not in done.stderr and not (folder / "out" / "Nobody.blend").exists()
    assert knight["clips"] == [{"action": "Kick", "first": 3, "last": 9}, {"action": "Wave", "first": 10, "last": 14}]


@pytest.mark.parametrize("suffix", ["abc", "usd"])
def test_a_cache_shows_the_baked_vertices_on_the_timeline(farm, baked, suffix):
    folder = farm.folder
    if farm.kind == "executable" and (error := jobs_in(folder / "cast.report.json")[2].get("error")):
        assert "cannot write '.abc' files" in error and not (folder / "out" / f"Knight.{suffix}").exists()
    else:
        assert gap(points(load(folder / "out" / f"Knight.{suffix}"), [*KICK, *LATE_WAVE]), baked) < 1e-4


def test_a_glb_has_each_action_as_an_animation(farm, baked):
    objects, seen = load(farm.folder / "out" / "Knight.GLB"), []
    for action, frames in (("Kick", KICK), ("Wave", WAVE)):
        play(action)
        seen.extend(points(objects, frames))
    assert gap(seen, baked) < 1e-4


def test_an_fbx_has_each_action_as_a_take(farm, baked):
    objects, seen = load(farm.folder / "out" / "Knight.fbx"), []
    for action, frames in (("Kick", KICK), ("Wave", WAVE)):
        play_take(action)
        seen.extend(points(objects, range(len(frames))))
    assert gap(seen, baked) < 1e-4


def test_a_single_job_takes_the_open_scene_and_leaves_its_file_alone(farm, kick, tmp_path):
    (scene,), kind = farm.folder.glob("*.blend"), farm.kind
    output, original = tmp_path / "shots" / "kick.blend", scene.read_bytes()
    words = "--source", "Dancer", "--target", "Hero", "--action", "Kick", "--key-per-frame", "--output", output
    done = blender(kind, BATCH, *words, scene=[scene])
    assert done.returncode == 0, done.stdout + done.stderr
    assert scene.read_bytes() == original and list(output.parent.iterdir()) == [output]
    load(output)
    assert len(bpy.data.objects["Hero"].data.shape_keys.key_blocks) == 1 + len(KICK)
    assert pose_error(points([bpy.data.objects["Hero"]], KICK), kick) < 0.15 * pose_error(kick[:1], kick)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--action", "Jump"], "no action 'Jump'; there are: Kick, Wave"),
        (["--model", "horse"], "no model 'horse'"),
        (["--target-without", "Hat"], "no mesh to leave out named 'Hat'"),
        (["--step", "0"], "at least 1"),
        (["--output", "{scene}"], "is one of the inputs"),
        (["--report", "{scene}"], "is one of the inputs"),
        (["--output", "{scene}.obj"], "must end in one of .blend, .glb"),
        (["--target", __file__], "cannot read '.py' files"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(scene, tmp_path, capsys, words, cause):
    words = [word.replace("{scene}", str(scene)) for word in words]
    assert batch(scene, "--source", "Dancer", "--target", "Hero", "--output", tmp_path / "out.blend", *words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not any(tmp_path.iterdir())


def test_a_gltf_source_and_an_fbx_target_give_the_same_in_any_blender(farm, scene, kick, tmp_path):
    load(scene)
    bpy.data.batch_remove([obj for obj in bpy.data.objects if not obj.name.startswith(("Dancer", "Hero"))])
    for name, path in (("Hero", tmp_path / "hero.fbx"), ("Dancer", tmp_path / "moves.glb")):
        for obj in bpy.data.objects:
            obj.select_set(obj.name.startswith(name))
        (bpy.ops.export_scene.fbx if name == "Hero" else bpy.ops.export_scene.gltf)(
            filepath=str(path), use_selection=True
        )
    words = "--source", tmp_path / "moves.glb", "--action", "Kick", "--target", tmp_path / "hero.fbx"
    done = blender(farm.kind, BATCH, *words, "--output", tmp_path / "out.glb")
    assert done.returncode == 0, done.stdout + done.stderr
    assert gap(points(load(tmp_path / "out.glb"), KICK), kick) < 0.05


@pytest.mark.parametrize("suffix", [".blend", ".glb", ".fbx", ".abc", ".usd"])
def test_an_output_that_does_not_fit_on_the_disk_leaves_the_earlier_one(scene, tmp_path, capsys, suffix):
    (output := tmp_path / f"out{suffix}").write_bytes(b"earlier")
    with files_of_at_most(30_000):
        status = batch(scene, "--source", "Dancer", "--target", "Hero", "--output", output)
    assert status == 1 and f"out{suffix} cannot be written" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [output] and output.read_bytes() == b"earlier"


def test_separate_actions_keep_their_frames_in_a_blend_and_all_play_in_an_export(scene, tmp_path):
    blend, fbx = tmp_path / "out.blend", tmp_path / "out.fbx"
    words = "--action", "Kick", "Wave", "--separate-actions", "--step", 2, "--output", blend, "--output", fbx
    assert batch(scene, "--source", "Dancer", "--target", "Extras", "--key-per-frame", *words) == 0
    objects = load(fbx)
    play_take("Wave")
    exported = points(objects, range(len(WAVE)))
    load(blend)
    hero = bpy.data.objects["Hero"]
    for owner in (hero, hero.data.shape_keys):
        first, second = owner.animation_data.nla_tracks
        assert (first.mute, second.mute) == (False, True)
        first.mute, second.mute = True, False
    assert gap(points([hero], WAVE), exported) < 1e-4


def test_files_are_run_in_shards_and_again_only_when_something_changed(scene, kick, tmp_path):
    load(scene)
    bpy.data.batch_remove([obj for obj in bpy.data.objects if not obj.name.startswith("Dancer")])
    bpy.data.actions["Wave"].name = 'Wave: "hi"'
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "moves.blend"))
    figure, hero, manifest = puppet(2), tmp_path / "hero.PLY", tmp_path / "cast.json"
    trimesh.Trimesh(figure.vertices, figure.faces, process=False).export(hero, "ply")
    content = {"format_version": 1, "source": {"file": "moves.blend", "actions": "*"}, "target": {"file": hero.name}}

    def states(*words, **settings):
        manifest.write_text(json.dumps(content | {"output": "{target}/{action}.glb"} | settings))
        assert batch("--manifest", manifest, "--report", tmp_path / "report.json", *words) == 0
        return [job["state"] for job in jobs_in(tmp_path / "report.json")]

    assert states("--shard", "1/2") == ["done"]
    assert gap(points(load(tmp_path / "hero" / "Kick.glb"), KICK), kick) < 0.05
    assert states() == ["skipped", "done"]
    (tmp_path / "hero" / "Wave_ _hi_.glb").unlink()
    hero.touch()
    assert states() == ["skipped", "done"]
    assert states("--shard", "2/2", "--force") == states("--shard", "2/2", in_place=True) == ["done"]
    assert states(in_place=True) == ["done", "skipped"]
    trimesh.Trimesh(2 * figure.vertices, figure.faces, process=False).export(hero, "ply")
    assert states("--shard", "1/2", in_place=True) == ["done"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version = 1", "format_version = 2", "newer release"),
        ("format_version = 1", "", "lacks 'format_version'"),
        ("[[source]]", "[[source]", "line 5"),
        ("actions", "action", "no setting 'action' in that place; did you mean 'actions'"),
        ('"Spare*"', "3", "'without' takes a text, not 3"),
        ('object = "Nobody"', "", "needs either a 'file', or an 'object'"),
        ("{target}.usd", "{targets}.usd", "but not {targets}"),
        ("out/{target}.usd", r"out\new.usd", "read as an escape"),
        ("{target}.usd", "knight.FBX", "written twice"),
        ("out/{target}.usd", "my scene é.blend", "is one of the inputs"),
    ],
)
def test_a_bad_manifest_is_refused_before_any_job(tmp_path, capsys, old, new, cause):
    (manifest := tmp_path / "cast.toml").write_text(MANIFEST.replace(old, new), "utf-8")
    assert batch("--manifest", manifest) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and list(tmp_path.iterdir()) == [manifest]


@pytest.mark.anny
@pytest.mark.parametrize("kind", KINDS)
def test_shape_keys_go_onto_two_targets_and_play_as_the_source_does(kind, tmp_path):
    heads, scene, output = tmp_path / "heads.npz", tmp_path / "heads.blend", tmp_path / "keyed.blend"
    bo, vertices = person(2), [person(each).vertices for each in range(3)]
    tooth = bo.vertices[(bo.actions["jawOpen"][:, 2] * ~bo.skin).argmin()]
    np.savez(heads, vertices=vertices, faces=bo.faces, tooth=tooth, **person(0).actions)
    made = blender(kind, Path(__file__).with_name("save_heads.py"), heads, scene)
    assert scene.exists(), made.stdout + made.stderr
    words = "--source", "Actor", "--keys", "--target", "Ann", "--target", "Bo", "--output", output
    words += "--output", output.with_suffix(".fbx")
    done = blender(kind, BATCH, *words, scene=[scene])
    assert done.returncode == 0, done.stdout + done.stderr
    load(output)
    for name in ("Ann", "Bo", "Tooth"):
        assert bpy.data.objects[name].data.shape_keys.key_blocks.keys()[1:] == NAMES
        played = (values(bpy.data.objects[each], range(1, 28)) for each in (name, "Actor"))
        np.testing.assert_allclose(*played, atol=1e-6)
    heads = [bpy.data.objects[name] for name in ("Ann", "Bo", "Tooth")]
    shown = points(heads, range(1, 26, 4))
    assert gap(points(load(output.with_suffix(".fbx")), range(1, 26, 4)), shown) < 1e-4
