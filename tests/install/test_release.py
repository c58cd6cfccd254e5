"""The project as users get it: a wheel installed outside the checkout, and the zip that it builds."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import Distribution, version
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from blender_addon.shared.pythons import clean_environment, environment_python
from dilo_backend.extension.wheels import write_own_wheel
from scripts.benchmark.error import pose_error
from scripts.run import BLENDER, LTS, ROOT, UV
from tests.commands import refusal

HERE = Path(__file__).parent
# Pythons with a bpy module. DILO_TEST_BPY adds one, such as Blender 4.2's.
MODULES = {"lts": LTS.python, "latest": BLENDER.python}
if more := os.environ.get("DILO_TEST_BPY"):
    MODULES["named"] = Path(more)
FRAME = 7


def run(*words, folder, status=0, **environment):
    """In a folder that is not the checkout, with Blender's user files in it."""
    environment = clean_environment() | {"BLENDER_USER_RESOURCES": str(folder)} | environment
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Each start would compile PyTorch anew.
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def install(wheel, folder):
    """A new environment with the wheel and the latest of its libraries, which uv links from its cache."""
    python = environment_python(folder)
    run(*UV, "venv", "--no-project", "--python", sys.executable, folder, folder=folder.parent)
    run(*UV, "pip", "install", "--python", python, wheel, folder=folder)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    assert (packages / "dilo_backend" / "models" / "body.safetensors").exists()
    return python


@pytest.fixture(scope="module")
def dilo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    source = folder / "source"  # Building leaves files behind.
    for package in ("blender_addon", "dilo_backend"):
        shutil.copytree(ROOT / package, source / package)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, source, folder=folder)
    shutil.rmtree(source)
    return install(next(folder.glob("*.whl")), folder / "an environment é").with_name("dilo")


@pytest.fixture(scope="module")
def archive(dilo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zip")
    run(dilo, "addon", "build", "-o", "dilo.zip", folder=folder)
    return folder / "dilo.zip"


@pytest.fixture(scope="module")
def carried_backend(archive):
    """The Python of an environment with the wheel that the zip carries."""
    with ZipFile(archive) as files:
        wheel = files.extract(next(name for name in files.namelist() if "backend/dilo" in name), archive.parent)
    return install(wheel, archive.parent / "carried")


def test_the_zip_is_a_valid_extension_with_wheels_for_every_platform_and_python(archive):
    run(BLENDER.python, next(BLENDER.folder.rglob("blender_ext.py")), "validate", archive, folder=archive.parent)
    with ZipFile(archive) as files:
        manifest = tomllib.loads(files.read("blender_manifest.toml").decode())
    assert manifest["version"] == version("dilo-blender")
    wheels = [parse_wheel_filename(Path(path).name) for path in manifest["wheels"]]
    have = {(name, tag.interpreter, tag.platform) for name, _, _, tags in wheels for tag in tags}
    for name, python in (("pyzmq", "cp311"), ("pyzmq", "cp312"), ("msgpack", "cp311"), ("msgpack", "cp313")):
        platforms = " ".join(platform for *which, platform in have if which == [name, python])
        assert all(system in platforms for system in ("manylinux", "win_amd64", "win_arm64", "macosx")), (name, python)


@pytest.mark.parametrize("module", MODULES)
def test_the_zip_installs_and_transfers_with_the_backend_that_it_carries(
    module, archive, carried_backend, walker, still, truth, tmp_path
):
    meshes = {"source": walker.rest, "source_faces": walker.faces, "pose": walker.vertices[FRAME]}
    np.savez(tmp_path / "in.npz", **meshes, target=still.vertices, target_faces=still.faces)
    words = HERE / "use_zip.py", archive, "in.npz", "out.npz"
    run(MODULES[module], *words, folder=tmp_path, DILO_PYTHON=str(carried_backend))
    with np.load(tmp_path / "out.npz") as result:
        wanted = truth[[FRAME]]
        assert pose_error(result["vertices"][None], wanted) < 0.25 * pose_error(still.vertices[None], wanted)
        assert all(Path(library).is_relative_to(tmp_path) for library in result["libraries"])


@pytest.mark.skipif(os.name == "nt", reason="Stands in for Blender's executable with a shell script")
def test_install_points_the_add_on_at_its_backend_and_doctor_tells_before_from_after(dilo, tmp_path):
    blender = tmp_path / "my blender"
    blender.write_text(f'#!/bin/sh\nexec {shlex.join([str(LTS.python), str(HERE / "as_executable.py")])} "$@"\n')
    blender.chmod(0o755)
    before = run(dilo, "doctor", "--blender", blender, folder=tmp_path, status=1, DILO_MODELS="gone")
    problems = [line for line in before.splitlines() if line.startswith("PROBLEM")]
    assert [line.split()[1] for line in problems] == ["Models:", "Backend:", "Add-on:"]
    assert "gone does not exist" in problems[1] and "run 'dilo addon install'" in problems[2]

    run(dilo, "addon", "install", "--blender", blender, folder=tmp_path)
    ask = "from bl_ext.user_default.dilo.client.backend import connector; print('Python:', connector.settings.python)"
    answer = run(blender, "--background", "--python-expr", ask, folder=tmp_path)
    assert f"Python: {dilo.with_name('python')}\n" in answer


def test_the_carried_wheel_needs_what_the_project_does(carried_backend, tmp_path):
    write_own_wheel(tmp_path)
    with ZipFile(next(tmp_path.iterdir())) as wheel:
        wheel.extractall(tmp_path)
    wanted = set(map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
    for folder in (tmp_path, carried_backend.parents[1]):  # From the checkout, and from an installed wheel.
        assert set(map(Requirement, Distribution.at(next(folder.rglob("dilo*.dist-info"))).requires)) == wanted


def test_help_imports_no_torch(dilo, tmp_path):
    code = "import sys; from dilo_backend.cli import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    modules = run(dilo.with_name("python"), "-c", code, folder=tmp_path).split()
    assert "typer" in modules and "torch" not in modules


def test_a_wrong_output_or_blender_is_named(tmp_path):
    assert "ends in .zip" in refusal("addon", "build", "-o", tmp_path / "dilo.blend")
    assert "no program 'blendr'" in refusal("addon", "install", "--blender", "blendr")
    assert "is not Blender" in refusal("addon", "install", "--blender", sys.executable)
