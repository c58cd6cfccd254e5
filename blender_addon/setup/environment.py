"""A private Python environment with the backend and PyTorch, which uv makes."""

import re
import secrets
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from ..client.child import Child
from ..shared.bundle import Installed
from ..shared.errors import TransferError
from ..shared.pythons import UV_REQUIREMENT, environment_python
from ..tasks.job import Progress, Steps
from .system import environments_folder, python_request, torch_options

POLL_SECONDS = 0.005
PREFIX = "environment-"


@dataclass(frozen=True)
class Environment:
    """`bundle` has the wheels from the zip, and `folder` is the extension's user folder."""

    bundle: Path
    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / "setup.log"

    @property
    def linked(self) -> Installed | None:
        """The backend whose `dilo addon install` put the add-on here."""
        return Installed.read(self.bundle)

    @property
    def python(self) -> str:
        """The linked Python, or the one that was set up from this very zip, or nothing."""
        if linked := self.linked:
            return linked.python
        made = Installed.read(self.folder)
        return made.python if made and (self.bundle / made.wheel).is_file() else ""

    def set_up(self, device: str, index: str = "") -> Steps[None]:
        """An earlier environment stays in use until the new one works. Closing the generator cancels."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log.write_bytes(b"")
        root, wheel = environments_folder(self.folder), next(self.bundle.glob("dilo*.whl"))
        place = root / f"{PREFIX}{secrets.token_hex(4)}"
        (scratch := place / "scratch").mkdir(parents=True)
        python, (version, torch) = str(environment_python(place)), _requirements(wheel)
        # Debian's Python comes without pip, so it runs from its wheel.
        pip = [sys.executable, str(next(self.bundle.glob("pip*.whl")) / "pip"), "install", "--no-input"]
        pip += ["--disable-pip-version-check", "--only-binary=:all:", f"--target={scratch}"]
        uv = str(scratch / "bin" / f"uv{Path(python).suffix}")
        venv = [uv, "venv", "--no-project", "--allow-existing", f"--python={python_request(version)}"]
        install = [uv, "pip", "install", f"--python={python}", "--only-binary=:all:"]
        steps = {
            Progress("Getting uv", 0.01): [*pip, UV_REQUIREMENT],
            Progress(f"Making an environment with Python {version}", 0.05): [*venv, str(place)],
            Progress("Installing PyTorch", 0.1): [*install, *torch_options(device, index), torch],
            Progress("Installing the backend", 0.6): [*install, str(wheel)],
            Progress("Trying the backend", 0.9): [python, "-c", "import dilo_backend.service.server"],
        }
        variables = {
            "UV_CACHE_DIR": str(scratch / "cache"),  # Gigabytes, which must go with a cancelled set-up.
            "UV_PYTHON_INSTALL_DIR": str(root / "python"),
            "PYENV_VERSION": version,  # pyenv hides the versions that are not chosen.
        }
        try:
            for step, command in steps.items():
                yield from _watched(step, Child(command, self.log, place, **variables))
            Installed(python, wheel.name).write(self.folder)
        except BaseException:
            shutil.rmtree(place, ignore_errors=True)
            raise
        for unused in {scratch, *root.glob(f"{PREFIX}*"), *self.folder.glob(f"{PREFIX}*")} - {place}:
            shutil.rmtree(unused, ignore_errors=True)


def _requirements(wheel: Path) -> tuple[str, str]:
    """Return the version of Python and the requirement on PyTorch that the backend's wheel names."""
    with ZipFile(wheel) as files:
        metadata = files.read(next(name for name in files.namelist() if name.endswith("/METADATA"))).decode()
    return re.findall(r"Requires-Python: >=(\S+)", metadata)[0], re.findall(r"Requires-Dist: (torch\b.*)", metadata)[0]


def _watched(step: Progress, child: Child) -> Steps[None]:
    try:
        while child.process.poll() is None:
            yield Progress(f"{step.text}\n{child.last_lines()[-1].strip()}", step.share)
            time.sleep(POLL_SECONDS)
    finally:
        child.stop()
    if child.process.returncode:
        raise TransferError(f"{step.text} failed. {child.failure()}")
