"""A private Python environment with the backend and PyTorch, made from Blender's own Python."""

import re
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from ..client.bundle import Installed
from ..client.child import Child
from ..client.settings import environment_python
from ..shared.errors import TransferError
from ..tasks.job import Progress, Steps

CPU, CUDA = "CPU", "CUDA"
# pip's usual index has the CUDA build of PyTorch for Linux, and the CPU build for Windows and macOS.
TORCH_INDEXES = {
    ("linux", CPU): "https://download.pytorch.org/whl/cpu",
    ("win32", CUDA): "https://download.pytorch.org/whl/cu128",
}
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
        place = Path(tempfile.mkdtemp(prefix=PREFIX, dir=self.folder))
        python, wheel = str(environment_python(place)), next(self.bundle.glob("dilo*.whl"))
        # Debian's Python comes without pip, so it runs from its wheel.
        pip = [python, str(next(self.bundle.glob("pip*.whl")) / "pip"), "install"]
        pip += ["--no-input", "--disable-pip-version-check", "--progress-bar=raw", "--only-binary=:all:"]
        pip += ["--no-compile"]  # Most of PyTorch's files are never imported.
        index = index or TORCH_INDEXES.get((sys.platform, device), "")
        steps = {
            Progress("Making an environment", 0.01): [sys.executable, "-m", "venv", "--without-pip", str(place)],
            Progress("Installing PyTorch", 0.05): [*pip, "torch", *([f"--index-url={index}"] if index else [])],
            Progress("Installing the backend", 0.6): [*pip, str(wheel)],
            Progress("Trying the backend", 0.9): [python, "-c", "import dilo_backend.service.server"],
        }
        try:
            for step, command in steps.items():
                yield from self._run(step, command, place)
            Installed(python, wheel.name).write(self.folder)
        except BaseException:
            shutil.rmtree(place, ignore_errors=True)
            raise
        for earlier in set(self.folder.glob(f"{PREFIX}*")) - {place}:
            shutil.rmtree(earlier, ignore_errors=True)

    def _run(self, step: Progress, command: list[str], place: Path) -> Steps[None]:
        # A cancelled pip would leave gigabytes in the usual temporary folder.
        child = Child(command, self.log, place, TMPDIR=str(place))
        try:
            while child.process.poll() is None:
                yield Progress(f"{step.text}\n{_activity(child.last_lines())}", step.share)
                time.sleep(POLL_SECONDS)
        finally:
            child.stop()
        if child.process.returncode:
            lines = child.last_lines()
            cause = next((line for line in lines if line.lower().startswith("error")), lines[-1])
            raise TransferError(f"{step.text} failed. {cause}")


def _activity(lines: list[str]) -> str:
    """What pip is doing, from the end of its output."""
    if fetched := re.fullmatch(r"Progress (\d+) of (\d+)", lines[-1]):
        return "Downloading: {:.0f} of {:.0f} MB".format(*(int(size) / 1e6 for size in fetched.groups()))
    return lines[-1].strip()
