"""Armatures through the batch script: its exports, imported again, and its contact sheets."""

import bpy
import numpy as np
import pytest
from PIL import Image

from blender_addon.batch.glb import Glb
from blender_addon.scene.files import import_objects
from dilo_backend.data.formats.gltf_file import GltfFile
from scripts.demo.objects import add_mesh
from scripts.demo.walk import walk
from tests.key_scenes import linked
from tests.scenes import add_rigged, add_stick, hang
from tests.scripts.clips import FIGURE, add_dancer, add_hero, new_scene, save
from tests.scripts.reimport import gap, load, play, play_take, points
from tests.scripts.running import BATCH, KINDS, batch, blender, jobs_in
from tests.skeletons import write_bvh

HEIGHT, TOLERANCE = np.ptp(FIGURE.vertices[:, 2]), 0.003
# Each clip's own frames, and its first on the timeline.
CLIPS = {"Loop": (range(49), 0), "Kick": (range(3, 10), 49)}
OUTPUTS = {"shape keys": [], "new": ["--armature"], "own": ["--own-armature"]}


@pytest.fixture(scope="module", params=OUTPUTS)
def exported(request, tmp_path_factory):
    """A folder of outputs for a rigged hero with a sword, what each clip shows in the .blend, and the options."""
    folder = tmp_path_factory.mktemp("armatures")
    new_scene(24)
    add_dancer(CLIPS["Loop"][0])
    hero = add_rigged("Hero", FIGURE)
    hang(grip := linked("RightHand", None), hero.parent, "RightHand")
    add_stick("Sword", (-0.78, 0, 1.23), (-0.78, -0.9, 1.23), grip)
    words = save(folder / "in.blend"), "--source", "Dancer", "--target", "Hero", *OUTPUTS[request.param]
    outputs = (f"--output={folder}/out{suffix}" for suffix in (".blend", ".glb", ".fbx", ".png"))
    assert batch(*words, "--action", *CLIPS, *outputs) == 0
    load(folder / "out.blend")
    parts = [bpy.data.objects[name] for name in ("Hero", "Sword")]
    shown = {name: points(parts, range(first, first + len(frames))) for name, (frames, first) in CLIPS.items()}
    return folder, shown, OUTPUTS[request.param]


def test_a_glb_has_an_animation_for_each_clip(exported):
    folder, shown, options = exported
    parts = load(folder / "out.glb")
    assert any(obj.find_armature() for obj in parts) == bool(options)
    for name, (frames, _) in CLIPS.items():
        play(name)
        assert gap(points(parts, frames), shown[name]) < 0.2 * TOLERANCE * HEIGHT
    if options:
        file = GltfFile(folder / "out.glb")
        counts = [file.count(each["input"]) for each in file.tree["animations"][0]["samplers"]]
        assert np.mean(counts) < 0.75 * len(CLIPS["Loop"][0]) and "targets" not in str(file.tree["meshes"])


def test_an_fbx_has_a_take_for_each_clip(exported):
    folder, shown, options = exported
    parts = load(folder / "out.fbx")
    assert any(obj.find_armature() for obj in parts) == bool(options)
    for name, (frames, _) in CLIPS.items():
        play_take(name)
        assert gap(points(parts, range(len(frames))), shown[name]) < 0.2 * TOLERANCE * HEIGHT


def test_a_contact_sheet_has_the_source_above_the_result_for_each_clip(exported):
    pixels = np.asarray(Image.open(exported[0] / "out.png").convert("RGB"), int)
    warmth = pixels[..., 0] - pixels[..., 2]
    lines = np.sign((warmth > 30).sum(1) - (warmth < -30).sum(1))
    lines = lines[lines != 0]
    assert lines[np.diff(lines, prepend=0) != 0].tolist() == [-1, 1, -1, 1]
    assert (warmth[: len(pixels) // 2].reshape(len(pixels) // 2, 8, -1) > 30).any((0, 2)).all()


def test_a_manifest_rigs_characters_without_a_source(tmp_path):
    new_scene(24)
    add_mesh("Hero", walk(FIGURE)[0], FIGURE.faces)
    save(tmp_path / "hero.obj")
    manifest = tmp_path / "cast.toml"
    lines = "format_version = 1", "rig = true", "t_pose = true", 'output = ["{target}.glb", "{target}.fbx"]'
    manifest.write_text("\n".join([*lines, "[[target]]", 'file = "hero.obj"']))
    assert batch("--manifest", manifest) == 0
    assert "bones" in jobs_in(tmp_path / "cast.report.json")[0]["summary"]
    for suffix in (".glb", ".fbx"):
        (hero,) = load(tmp_path / f"hero{suffix}")
        assert "LeftUpperArm" in hero.find_armature().data.bones and not bpy.data.actions
        assert np.ptp(points([hero], [1])[0, :, 0]) == pytest.approx(np.ptp(FIGURE.vertices[:, 0]), rel=0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--armature", "--own-armature"], "either 'armature' or 'own_armature'"),
        (["--residual"], "'residual' goes with 'armature'"),
        (["--own-armature"], "'Hero' has no armature of its own"),
        (["--target-facing=-y", "--target-up", "y"], "cannot face along -y"),
    ],
)
def test_options_that_do_not_go_together_are_refused(tmp_path, capfd, options, cause):
    new_scene(24)
    add_dancer(range(3))
    add_hero()
    words = save(tmp_path / "in.blend"), "--source", "Dancer", "--target", "Hero", "--output", tmp_path / "out.glb"
    assert batch(*words, *options) == 1
    assert cause in capfd.readouterr().err and not (tmp_path / "out.glb").exists()


@pytest.mark.parametrize("kind", ["kick.bvh", "kick.fbx", "kick.glb", "no skin.glb"])
def test_a_file_with_a_skeleton_alone_is_a_source(tmp_path, kind):
    new_scene(30, 0, 29)
    import_objects(write_bvh(tmp_path / "kick.bvh", FIGURE, {"LeftUpLeg": np.linspace(0, -70, 30)}))
    if kind != "kick.bvh":
        save(tmp_path / kind)
    if kind == "no skin.glb":
        del (glb := Glb(tmp_path / kind)).tree["skins"]
        (tmp_path / kind).write_bytes(glb.packed())
    new_scene(30)
    add_hero()
    words = "--source", tmp_path / kind, "--target", "Hero", "--armature", "--output", tmp_path / "out.blend"
    assert batch(save(tmp_path / "in.blend"), *words) == 0
    (hero,) = load(tmp_path / "out.blend")
    bpy.context.scene.frame_set(29)
    thighs = [hero.parent.pose.bones[f"{side}UpperLeg"].vector for side in ("Left", "Right")]
    assert np.degrees(thighs[0].angle(thighs[1])) == pytest.approx(70, abs=6) and thighs[0].y < 0


@pytest.mark.parametrize("kind", KINDS[1:])
def test_an_old_executable_writes_the_same_armature(tmp_path, kind):
    new_scene(30)
    add_hero()
    source = write_bvh(tmp_path / "kick.bvh", FIGURE, {"LeftUpLeg": np.linspace(0, -70, 30)})
    words = "--source", source, "--target", save(tmp_path / "hero.obj"), "--armature"
    run = blender(kind, BATCH, *words, *(f"--output={tmp_path}/out{suffix}" for suffix in (".glb", ".fbx", ".png")))
    assert run.returncode == 0, run.stdout + run.stderr
    assert batch(*words, "--output", tmp_path / "out.blend") == 0
    baked = points(load(tmp_path / "out.blend"), [0, 15, 29])
    assert gap(points(load(tmp_path / "out.fbx"), [0, 15, 29]), baked) < TOLERANCE * HEIGHT
    new_scene(30)
    parts = [obj for obj in import_objects(tmp_path / "out.glb") if obj.find_armature()]
    assert gap(points(parts, [0, 15, 29]), baked) < TOLERANCE * HEIGHT
