"""What `dilo doctor` looks at. Each check returns what it found, or raises what is wrong."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from packaging.requirements import Requirement

from dilo_backend.errors import InputError
from dilo_backend.extension.blender import Blender
from dilo_backend.extension.wheels import installed, requirements


def packages() -> str:
    faults = []
    for needed in map(Requirement, requirements()):
        try:
            if not needed.specifier.contains(found := version(needed.name), prereleases=True):
                faults.append(f"{needed} is needed, and {found} is installed")
        except PackageNotFoundError:
            faults.append(f"{needed.name} is missing")
    if faults:
        raise InputError(f"{'; '.join(faults)}. Install DiLO again in {sys.executable}")
    return f"DiLO {installed().version} in {sys.executable}"


def device() -> str:
    import torch

    from dilo_backend.cuda import cuda_fault

    if fault := cuda_fault():
        return fault
    if torch.cuda.is_available():
        return f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}"
    remedy = "update its driver" if torch.version.cuda else "install a CUDA build of PyTorch"
    unused = f". To use the NVIDIA card, {remedy}" if shutil.which("nvidia-smi") else ""
    return f"PyTorch {torch.__version__} on the CPU{unused}"


def models() -> str:
    from dilo_backend.model.storage import DEFAULT_MODEL, load_model, shipped_models
    from dilo_backend.service.models import model_files

    folder = os.environ.get("DILO_MODELS")
    files = [*(shipped_models() or [DEFAULT_MODEL]), *(model_files(Path(folder)) if folder else [])]
    return ", ".join(load_model(each).name for each in files)


def cache() -> str:
    from dilo_backend.datasets.cache import cache_folder

    tempfile.TemporaryFile(dir=(folder := cache_folder())).close()
    return f"{folder}, with {shutil.disk_usage(folder).free / 1e9:.0f} GB free"


def backend() -> str:
    """Reach a backend with the add-on's own client, in a process of its own."""
    done = subprocess.run([sys.executable, "-P", "-m", "blender_addon.client"], capture_output=True, text=True)
    if done.returncode:
        raise InputError(done.stderr.strip().rpartition("\n")[2])
    return done.stdout.strip()


def addon(name: str | None) -> str:
    """Try the add-on in Blender. Without a `name`, it is no fault to have no Blender that takes extensions."""
    try:
        blender = Blender.find(name or "blender")
        blender.check_takes_extensions()
    except InputError as problem:
        if name:
            raise
        return f"not tried. {problem}"
    blender.try_addon()
    return f"enabled in {blender.program}, and reaches its backend"
