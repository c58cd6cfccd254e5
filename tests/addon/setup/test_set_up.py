"""Set up backend with real pip and uv. Tiny wheels stand in for PyTorch and the backend, which take gigabytes."""

import platform
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import bpy
import pytest

from blender_addon.client import backend
from blender_addon.setup import operators, preferences
from blender_addon.setup.environment import Environment
from blender_addon.setup.system import CPU
from blender_addon.setup.task import task
from blender_addon.shared.errors import TransferError
from scripts.run import BACKEND

NEEDS = f"Requires-Python: >={BACKEND.version}\nRequires-Dist: torch>=2\n"


def write_wheel(folder, name, version, code, needs=""):
    folder.mkdir(parents=True, exist_ok=True)
    with ZipFile(path := folder / f"{name}-{version}-0a-py3-none-any.whl", "w") as wheel:
        for file, text in code.items():
            wheel.writestr(file, text)
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def torch_index(folder, version):
    """A package index in a folder."""
    wheel = write_wheel(folder / "torch", "torch", version, {"torch.py": ""})
    wheel.with_name("index.html").write_text(f'<a href="{wheel.name}"></a>')
    return folder.as_uri()


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    bundle = tmp_path / "backend"
    subprocess.run([BACKEND.python, "-m", "pip", "download", "--quiet", f"--dest={bundle}", "pip"], check=True)
    write_wheel(bundle, "dilo_blender", "1", {"dilo_backend/service/server.py": "import torch"}, NEEDS)
    return Environment(bundle, tmp_path / "user é")


@pytest.fixture
def installed(tmp_path, monkeypatch, own_addon):
    """The add-on as if it came from its zip."""
    for module in (operators, preferences):
        monkeypatch.setattr(module, "environment", lambda: Environment(tmp_path, tmp_path))
        chosen = SimpleNamespace(device=CPU, torch_index=tmp_path.as_uri(), address="", key="", models="")
        monkeypatch.setattr(module, "preferences", lambda chosen=chosen: chosen)


def test_a_set_up_stays_until_another_succeeds_and_ends_with_its_zip(environment, tmp_path):
    assert not environment.python
    shown = list(environment.set_up(CPU, index := torch_index(tmp_path / "index", "2")))
    assert [each.share for each in shown] == sorted(each.share for each in shown)
    assert len({each.share for each in shown}) == 5
    assert "+ torch==2" in environment.log.read_text("utf-8")
    python = environment.python
    root = Path(python).parents[2]
    assert root.is_relative_to(tmp_path) and not list(root.rglob("cache"))
    files = set(root.iterdir())

    with pytest.raises(TransferError, match=r"Installing PyTorch failed\. .*torch>=2"):
        list(environment.set_up(CPU, torch_index(tmp_path / "outdated", "1")))
    cancelled = environment.set_up(CPU, index)
    next(cancelled)
    cancelled.close()
    assert (environment.python, set(root.iterdir())) == (python, files)
    code = "import platform, dilo_backend.service.server; print(platform.python_version())"
    assert subprocess.check_output([python, "-I", "-c", code], text=True).startswith(f"{BACKEND.version}.")
    assert not sys.version.startswith(BACKEND.version)

    wheel = next(environment.bundle.glob("dilo*"))
    wheel.rename(wheel.with_name(wheel.name.replace("0a", "0b")))
    assert not environment.python


def test_nothing_goes_online_unless_blender_allows_it(installed, tmp_path, monkeypatch):
    assert not bpy.app.online_access
    with pytest.raises(RuntimeError, match="Allow Online Access"):
        bpy.ops.dilo.set_up_backend()
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(backend, "Client", None)  # No socket may be opened.
    monkeypatch.setenv("DILO_ADDRESS", "tcp://render-box:5000")
    with pytest.raises(RuntimeError, match="another machine needs Allow Online Access"):
        bpy.ops.dilo.start_backend()


def test_the_backend_is_started_early_once_and_not_again_after_stop(own_addon, monkeypatch):
    monkeypatch.setattr(task, "may_start_early", True)
    operators.start_early()
    assert task.advance() and backend.connector.own.running
    bpy.ops.dilo.stop_backend()
    operators.start_early()
    assert not (task.steps or backend.connector.own)


def test_an_intel_mac_is_sent_to_a_remote_backend(installed, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(RuntimeError, match="Intel Mac; name a remote backend"):
        bpy.ops.dilo.set_up_backend()
    assert not list(tmp_path.iterdir())
