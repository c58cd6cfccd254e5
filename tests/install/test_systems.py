"""What other systems and other hardware need, as far as it shows without them."""

import os
import platform
import shutil
import sys
from importlib.metadata import files
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path, PureWindowsPath

import pytest
import torch

from blender_addon.client.child import Child
from blender_addon.shared.bundle import Installed
from blender_addon.shared.output import replacing
from dilo_backend.cuda import cuda_fault
from dilo_backend.extension import checks
from dilo_backend.model.dilo import best_device
from dilo_backend.model.storage import SHIPPED, load_model
from dilo_backend.training import team
from scripts.run import ROOT

# Its package imports bpy, and its paths are measured against the PyTorch of this environment.
spec = spec_from_file_location("system", ROOT / "blender_addon" / "setup" / "system.py")
spec.loader.exec_module(system := module_from_spec(spec))
MAX_PATH = 259


def test_pytorchs_files_fit_the_path_limit_on_windows(monkeypatch):
    data = PureWindowsPath("C:/Users", "x" * 20, "AppData")  # The longest name of an account.
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    monkeypatch.setenv("LOCALAPPDATA", str(data / "Local"))
    users = [data / f"Roaming/Blender Foundation/Blender/{each}/extensions/.user/user_default/dilo" for each in "45"]
    first, second = map(system.environments_folder, users)
    inside = len("/environment-12345678/Lib/site-packages/") + max(len(str(each)) for each in files("torch"))
    assert len(str(first)) + inside <= MAX_PATH < len(str(users[0])) + inside
    assert first != second


@pytest.mark.parametrize(
    ("name", "machine", "builds"),
    [
        ("Linux", "x86_64", {"CPU": ["--torch-backend=cpu"], "CUDA": []}),
        (
            "Windows",
            "AMD64",
            {"CPU": [], "CUDA": ["--torch-backend=cu132"]},
        ),
        ("Windows", "ARM64", {"CPU": []}),
        ("Darwin", "arm64", {"CPU": []}),
        ("Darwin", "x86_64", {}),
    ],
)
def test_each_system_is_offered_the_builds_of_pytorch_that_it_has(monkeypatch, name, machine, builds):
    monkeypatch.setattr(platform, "system", lambda: name)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert {device: system.torch_options(device, "") for device in system.devices()} == builds


def test_an_environment_whose_python_is_gone_is_not_installed(tmp_path):
    """As on Windows, where the environment has a launcher of its own."""
    base, launcher = tmp_path / "Python" / "python.exe", tmp_path / "environment" / "Scripts" / "python.exe"
    for program in (base, launcher):
        program.parent.mkdir(parents=True)
        program.touch()
    (launcher.parents[1] / "pyvenv.cfg").write_text(f"home = {base.parent}\n", newline="\r\n")
    Installed(str(launcher)).write(tmp_path)
    assert Installed.read(tmp_path)
    base.unlink()
    assert not Installed.read(tmp_path)


def test_a_missing_cpp_runtime_is_named(tmp_path):
    code = "raise OSError('[WinError 126] The specified module could not be found. Error loading c10.dll')"
    child = Child([sys.executable, "-c", code], tmp_path / "log", tmp_path)
    child.process.wait()
    child.stop()
    assert "Visual C++ Redistributable; install it from" in child.failure()


@pytest.mark.skipif(os.name == "nt", reason="Compares POSIX modes")
def test_an_output_is_staged_in_a_folder_as_open_as_any_other(tmp_path):
    """On Windows a file keeps the access list of the folder that it was made in."""
    (usual := tmp_path / "usual").mkdir()
    with replacing(tmp_path / "result") as draft:
        draft.touch()
        assert draft.parent.stat().st_mode == usual.stat().st_mode
    assert {path.name for path in tmp_path.iterdir()} == {"usual", "result"}


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")
def test_a_loaded_model_does_not_keep_its_file_mapped(tmp_path):
    model = load_model(shutil.copy(SHIPPED / "face.safetensors", tmp_path))
    assert model.name == "face" and str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_a_gpu_that_pytorch_cannot_use_gives_way_to_the_cpu_with_a_warning(monkeypatch, caplog, request):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for ...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    cuda_fault.cache_clear()
    request.addfinalizer(cuda_fault.cache_clear)
    assert best_device().type == best_device().type == "cpu"
    assert caplog.messages == [checks.device()] and "no kernel image" in caplog.text


def test_several_gpus_use_gloo_where_there_is_no_nccl(monkeypatch):
    def chosen(backend):
        raise LookupError(backend)

    monkeypatch.setattr(team, "cuda_usable", lambda: True)
    monkeypatch.setattr(torch.distributed, "is_torchelastic_launched", lambda: True)
    monkeypatch.setattr(torch.distributed, "init_process_group", chosen)
    monkeypatch.setenv("LOCAL_RANK", "0")
    for there, backend in ((True, "nccl"), (False, "gloo")):
        monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda there=there: there)
        with pytest.raises(LookupError, match=backend), team.joined():
            pass
