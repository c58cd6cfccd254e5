"""The batch script as a pipeline runs it: under the bpy module, and under a `blender` on the PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
from scipy.spatial import KDTree

from scripts.benchmark.error import pose_error
from scripts.benchmark.heads import person
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from tests.key_scenes import NAMES, values
from tests.scenes import add_rigged, select, shown

BATCH = Path(__file__).parents[2] / "scripts" / "batch.py"
KICK = range(3, 10)


@pytest.fixture(params=["module", "executable"])
def runner(request):
    """The words that run a script, given those that name a scene."""
    if request.param == "module":
        return lambda script, *scene: [sys.executable, script, *scene]
    if not shutil.which("blender") and "CI" not in os.environ:
        pytest.skip("no blender on the PATH")
    return lambda script, *scene: ["blender", "-b", "--factory-startup", *scene, "-P", script]


def run(command, *words):
    return subprocess.run([*map(str, command), "--", *map(str, words)], capture_output=True, text=True)


def kick_of(obj):
    obj.parent.animation_data.action = bpy.data.actions["Kick"]
    return shown(obj, KICK)


@pytest.fixture
def scene(runner, tmp_path):
    """A scene saved by the Blender under test, since an old one cannot open a new one's files."""
    path = tmp_path / "my scene é.blend"
    np.savez(tmp_path / "rig.npz", **vars(puppet(2)))
    made = run(runner(Path(__file__).with_name("save_scene.py")), tmp_path / "rig.npz", path)
    assert path.exists(), made.stdout + made.stderr
    return path


def test_named_objects_and_an_action_give_an_animated_blend(runner, scene, tmp_path):
    output, original = tmp_path / "shots" / "kick.blend", scene.read_bytes()
    done = run(runner(BATCH, scene), "--source", "Giver", "--target", "Taker", "--action", "Kick", "--output", output)
    assert done.returncode == 0, done.stdout + done.stderr
    assert scene.read_bytes() == original
    bpy.ops.wm.open_mainfile(filepath=str(output))
    result, wanted = (shown(bpy.data.objects[name], KICK) for name in ("Taker", "Giver"))
    assert pose_error(result, wanted) < 0.15 * pose_error(wanted[:1], wanted)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--target", "Nobody"], "'Nobody' is neither an object in the scene nor a file"),
        (["--target", "Taker", "--action", "Jump"], "no action 'Jump'; there are: Kick, Wave"),
        (["--target", "Taker", "--model", "horse"], "no model 'horse'"),
    ],
)
def test_a_failure_exits_non_zero_and_writes_nothing(runner, scene, tmp_path, words, cause):
    done = run(runner(BATCH, scene), "--source", "Giver", *words, "--output", tmp_path / "out.blend")
    assert done.returncode == 1
    assert cause in done.stderr
    assert not (tmp_path / "out.blend").exists()


def test_files_give_an_animated_glb(tmp_path, still):
    source, target, output = (tmp_path / name for name in ("source.glb", "target.obj", "result.glb"))
    bpy.ops.wm.read_homefile(use_empty=True)
    giver = add_rigged("Giver", puppet(2))
    bpy.ops.export_scene.gltf(filepath=str(source))
    wanted = kick_of(giver)
    select(None, add_mesh("Taker", still.vertices, still.faces))
    bpy.ops.wm.obj_export(filepath=str(target), export_selected_objects=True)

    done = run([sys.executable, BATCH], "--source", source, "--target", target, "--action", "Kick", "--output", output)
    assert done.returncode == 0, done.stdout + done.stderr
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(output))
    (imported,) = bpy.data.objects
    for result, truth in zip(shown(imported, KICK), wanted, strict=True):
        assert KDTree(result).query(truth)[0].max() < 0.05


@pytest.mark.anny
def test_shape_keys_go_onto_two_targets_and_play_as_the_source_does(runner, tmp_path):
    heads, scene, output = tmp_path / "heads.npz", tmp_path / "heads.blend", tmp_path / "keyed.blend"
    np.savez(heads, vertices=[person(each).vertices for each in range(3)], faces=person(0).faces, **person(0).actions)
    made = run(runner(Path(__file__).with_name("save_heads.py")), heads, scene)
    assert scene.exists(), made.stdout + made.stderr
    done = run(
        runner(BATCH, scene), "--source", "Actor", "--keys", "--target", "Ann", "--target", "Bo", "--output", output
    )
    assert done.returncode == 0, done.stdout + done.stderr
    bpy.ops.wm.open_mainfile(filepath=str(output))
    for name in ("Ann", "Bo"):
        assert bpy.data.objects[name].data.shape_keys.key_blocks.keys()[1:] == NAMES
        played = (values(bpy.data.objects[each], range(1, 28)) for each in (name, "Actor"))
        np.testing.assert_allclose(*played, atol=1e-6)
