"""What `dilo doctor` looks at. Each check returns what it found, or raises what is wrong."""

import shutil
import sys
import tempfile
from contextlib import closing
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from packaging.requirements import Requirement

from blender_addon.client.backend import Connector
from blender_addon.client.client import finished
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

    if torch.cuda.is_available():
        return f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}"
    remedy = "update its driver" if torch.version.cuda else "install a CUDA build of PyTorch"
    unused = f". To use the NVIDIA card, {remedy}" if shutil.which("nvidia-smi") else ""
    return f"PyTorch {torch.__version__} on the CPU{unused}"


def models() -> str:
    from dilo_backend.model.storage import DEFAULT_MODEL, load_model, shipped_models
    from dilo_backend.service.models import model_files

    folder = Connector().settings.models
    files = [*(shipped_models() or [DEFAULT_MODEL]), *(model_files(Path(folder)) if folder else [])]
    return ", ".join(load_model(each).name for each in files)


def cache() -> str:
    from dilo_backend.datasets.cache import cache_folder

    tempfile.TemporaryFile(dir=(folder := cache_folder())).close()
    return f"{folder}, with {shutil.disk_usage(folder).free / 1e9:.0f} GB free"


def backend() -> str:
    connector = Connector()
    try:
        with closing(finished(connector.connect())) as client:
            return f"{'starts and answers' if connector.own else 'answers'} at {client.address}"
    finally:
        connector.stop()


def addon(name: str | None) -> str:
    """Without a `name`, it is no fault to have no Blender that takes extensions."""
    try:
        blender = Blender.find(name or "blender")
        blender.check_takes_extensions()
    except InputError as problem:
        if name:
            raise
        return f"not tried. {problem}"
    blender.try_addon()
    return f"enabled in {blender.program}, and reaches its backend"
