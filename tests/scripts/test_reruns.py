"""A rerun of a manifest does what is missing, damaged or stale, and no job's crash stops another."""

import json
import shutil
from dataclasses import replace

import bpy
import pytest

from blender_addon.batch import stamps
from blender_addon.client.client import finished
from blender_addon.client.own import OwnBackend
from blender_addon.client.settings import CHECKOUT, Settings
from tests.scripts.clips import add_dancer, add_hero, new_scene, save
from tests.scripts.running import BATCH, batch, blender, jobs_in


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    new_scene(24)
    add_dancer(range(4))
    save(folder / "loop.glb")
    new_scene(24)
    (image := bpy.data.images.new("skin", 4, 4)).save(filepath=str(folder / "skin.png"))
    image.source, image.filepath = "FILE", str(folder / "skin.png")
    (hero := add_hero()).data.uv_layers.new()
    hero.data.materials[0] = material = bpy.data.materials.new("Skin")
    material.use_nodes = True
    tree = material.node_tree
    (texture := tree.nodes.new("ShaderNodeTexImage")).image = image
    tree.links.new(texture.outputs[0], tree.nodes["Principled BSDF"].inputs["Base Color"])
    save(folder / "my hero.gltf")
    bpy.ops.wm.obj_export(filepath=str(folder / "my hero.obj"), path_mode="STRIP")
    return folder


@pytest.fixture
def folder(inputs, tmp_path):
    stamps._software.cache_clear()
    return shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)


def manifest(folder, *targets, sources=("loop.glb",), output="out/{source} {target}.blend"):
    sides = {"source": [{"file": each} for each in sources], "target": [{"file": each} for each in targets]}
    content = {"format_version": 1, "output": output, "model": "none", "actions": "*"} | sides
    (folder / "cast.json").write_text(json.dumps(content))
    return folder / "cast.json"


def states(path):
    assert batch("--manifest", path) == 0
    return [job["state"] for job in jobs_in(path.with_suffix(".report.json"))]


@pytest.mark.parametrize(
    ("target", "changed"), [("my hero.obj", ["my hero.mtl", "skin.png"]), ("my hero.gltf", ["skin.png", "my hero.bin"])]
)
def test_a_changed_material_texture_or_buffer_is_noticed(folder, target, changed):
    path = manifest(folder, target)
    assert states(path) + states(path) == ["done", "skipped"]
    for name in changed:
        (folder / name).write_bytes((folder / name).read_bytes() + b"\n")
        assert states(path) == ["done"]


def test_an_altered_output_is_made_again_and_kept_as_a_backup(folder):
    path, output = manifest(folder, "my hero.obj"), folder / "out" / "loop my hero.blend"
    states(path)
    output.write_bytes(half := output.read_bytes()[: output.stat().st_size // 2])
    assert states(path) + states(path) == ["done", "skipped"]
    assert output.stat().st_size > 1.8 * len(half) and output.with_suffix(".blend1").read_bytes() == half


def test_another_model_or_release_or_an_old_stamp_is_noticed(folder, monkeypatch, request):
    path, models = manifest(folder, "my hero.obj"), folder / "models"
    assert states(path) + states(path) == ["done", "skipped"]
    # Another backend offers the same names and sizes, with one bit of one model changed.
    content = bytearray((CHECKOUT / "dilo_backend" / "models" / "body.safetensors").read_bytes())
    content[len(content) // 16 * 8] ^= 1
    models.mkdir()
    (models / "body.safetensors").write_bytes(content)
    backend = OwnBackend(replace(Settings().with_environment(), models=str(models)))
    request.addfinalizer(backend.stop)
    monkeypatch.setenv("DILO_ADDRESS", finished(backend.address()))
    stamps._software.cache_clear()
    assert states(path) == ["done"]
    monkeypatch.setattr(stamps, "CHECKOUT", folder)
    stamps._software.cache_clear()
    assert states(path) == ["done"]
    (stamp,) = (folder / "out").glob(".*.dilo.json")
    stamp.write_text(json.dumps({"format_version": 1, "job": json.loads(stamp.read_text())["job"], "inputs": {}}))
    assert states(path) == ["done"]


def test_a_job_that_crashes_blender_fails_alone_on_every_run(folder, monkeypatch):
    # No file crashes every Blender, so the importer's process is killed as it opens one.
    (folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda name, args: name == 'open' and 'bomb.' in str(args[0]) and os.kill(os.getpid(), 9))"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder))
    shutil.copy(folder / "loop.glb", folder / "bomb.glb")
    path = manifest(folder, "my hero.obj", sources=("bomb.glb", "loop.glb"), output="{source}/{action}.blend")
    for second in ("done", "skipped"):
        done = blender("module", BATCH, "--manifest", path)
        bomb, loop = jobs_in(folder / "cast.report.json")
        assert (done.returncode, bomb["state"], loop["state"]) == (1, "failed", second), done.stderr
        assert "Blender crashed" in bomb["error"] and bomb["error"] in done.stderr
    assert (folder / "loop" / "Loop.blend").exists()
