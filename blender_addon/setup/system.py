"""What set-up does differently on each operating system."""

import hashlib
import os
import platform
from pathlib import Path

CPU, CUDA = "CPU", "CUDA"
# uv's names for PyTorch's builds. The usual index has the CUDA build for Linux, and the CPU build for the others.
TORCH_BACKENDS = {("Linux", CPU): "cpu", ("Windows", CUDA): "cu132"}


def devices() -> list[str]:
    """Return the builds of PyTorch that this system can run. An Intel Mac has none."""
    match platform.system(), platform.machine().lower():
        case "Darwin", "x86_64":
            return []
        case ("Darwin", _) | ("Windows", "arm64"):
            return [CPU]
        case _:
            return [CPU, CUDA]


def torch_options(device: str, index: str) -> list[str]:
    """Return uv's options for a build of PyTorch, or for the user's own `index` of it."""
    if index:
        return [f"--default-index={index}"]
    backend = TORCH_BACKENDS.get((platform.system(), device))
    return [f"--torch-backend={backend}"] if backend else []


def python_request(version: str) -> str:
    """Return uv's name for the backend's Python. Windows on Arm emulates x64, for which every library has a build."""
    return f"cpython-{version}-windows-x86_64" if platform.system() == "Windows" else version


def environments_folder(user_folder: Path) -> Path:
    """Return where the environments of the extension with this user folder go.

    On Windows, PyTorch's files would pass the limit of 259 characters under Blender's user folder.
    """
    if platform.system() != "Windows":
        return user_folder
    return Path(os.environ["LOCALAPPDATA"], "DiLO", hashlib.sha256(os.fsencode(user_folder)).hexdigest()[:6])
