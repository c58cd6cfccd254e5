"""Set up backend with real venv and pip. Tiny wheels stand in for PyTorch and the backend, which take minutes."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import bpy
import pytest

import blender_addon
from blender_addon.client import backend
from blender_addon.setup import operators
from blender_addon.setup.environment import CPU, Environment
from blender_addon.shared.errors import TransferError
from dilo_backend.extension.build import PIP
from dilo_backend.extension.wheels import download


def write_wheel(folder, name, code, build="0a"):
    folder.mkdir(parents=True, exist_ok=True)
    with ZipFile(folder / f"{name}-1.0-{build}-py3-none-any.whl", "w") as wheel:
        for path, text in code.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")


@pytest.fixture
def environment(tmp_path, monkeypatch):
    bundle = tmp_path / "backend"
    download(bundle, [PIP], "3.11")
    write_wheel(bundle, "dilo_blender", {"dilo_backend/service/server.py": "import torch"})
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    return Environment(bundle, tmp_path / "user é")


@pytest.fixture
def index(tmp_path):
    """A package index in a folder."""
    write_wheel(folder := tmp_path / "index" / "torch", "torch", {"torch.py": ""})
    (folder / "index.html").write_text(f'<a href="{next(folder.iterdir()).name}"></a>')
    return folder.parent.as_uri()


def test_a_set_up_stays_until_another_succeeds_and_ends_with_its_zip(environment, index, tmp_path):
    assert not environment.python
    shown = list(environment.set_up(CPU, index))
    assert [each.share for each in shown] == sorted(each.share for each in shown)
    assert len({each.share for each in shown}) == 4
    assert "Successfully installed torch" in environment.log.read_text()
    python, files = environment.python, set(environment.folder.iterdir())
    assert Path(python).is_relative_to(environment.folder)

    with pytest.raises(TransferError, match=r"Installing PyTorch failed\. ERROR: .* torch"):
        list(environment.set_up(CPU, (tmp_path / "no index").as_uri()))
    cancelled = environment.set_up(CPU, index)
    next(each for each in cancelled if "PyTorch" in each.text)
    cancelled.close()
    assert (environment.python, set(environment.folder.iterdir())) == (python, files)
    subprocess.run([python, "-I", "-c", "import dilo_backend.service.server"], check=True)

    wheel = next(environment.bundle.glob("dilo*"))
    wheel.rename(wheel.with_name(wheel.name.replace("0a", "0b")))
    assert not environment.python


def test_nothing_goes_online_unless_blender_allows_it(tmp_path, monkeypatch):
    assert not bpy.app.online_access
    monkeypatch.setattr(operators, "environment", lambda: Environment(tmp_path, tmp_path))
    monkeypatch.setattr(operators, "preferences", lambda: SimpleNamespace(device=CPU, torch_index=tmp_path.as_uri()))
    blender_addon.register()
    try:
        with pytest.raises(RuntimeError, match="Allow Online Access"):
            bpy.ops.dilo.set_up_backend()
        assert not list(tmp_path.iterdir())
        monkeypatch.setattr(backend, "Client", None)  # No socket may be opened.
        monkeypatch.setenv("DILO_ADDRESS", "tcp://render-box:5000")
        with pytest.raises(RuntimeError, match="another machine needs Allow Online Access"):
            bpy.ops.dilo.start_backend()
    finally:
        blender_addon.unregister()
