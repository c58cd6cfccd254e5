"""Find a running backend, or start one that ends with this process."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from importlib.util import find_spec
from pathlib import Path

from ..errors import TransferError
from .client import Client
from .wire import DEFAULT_HOST, DEFAULT_PORT, READY

# A backend on this machine answers within milliseconds, if it is there.
PROBE_SECONDS = 0.3
# Importing torch from a cold network drive can take this long.
START_SECONDS = 180
CHECKOUT = Path(__file__).resolve().parents[2]


class OwnBackend:
    """A child process on a free loopback port. It exits when its standard input closes, so even a crash of
    Blender leaves nothing behind."""

    def __init__(self) -> None:
        command = [*_dilo_command(), "serve", "--port", "0", "--attached"]
        # Blender's own settings would point the child at the wrong Python libraries.
        environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONHOME")}
        self._folder = tempfile.TemporaryDirectory(prefix="dilo-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name) / "backend.log"
        try:
            with self._log.open("wb") as log:
                self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment)
        except OSError as problem:
            raise TransferError(f"Cannot start the backend with {command[0]}: {problem.strerror}") from problem

    def address(self) -> Generator[None, None, str]:
        deadline = time.monotonic() + START_SECONDS
        while not (ready := re.search(f"{READY}(\\S+)\\s", self._output())):
            self.check()
            if time.monotonic() > deadline:
                self.stop()
                raise TransferError(f"The backend did not start within {START_SECONDS} seconds")
            time.sleep(0.005)
            yield
        return ready[1]

    def check(self) -> None:
        if self.process.poll() is not None:
            last_line = self._output().strip().rpartition("\n")[2]
            cause = "it may have run out of memory" if last_line.startswith(READY) else last_line
            raise TransferError(f"The backend ended with status {self.process.returncode}: {cause}")

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()
        self._folder.cleanup()

    def _output(self) -> str:
        return self._log.read_text(errors="replace")


class Connector:
    """Keeps the backend that it started, so that the next transfer finds the model and its fits in memory."""

    def __init__(self) -> None:
        self.own: OwnBackend | None = None

    def connect(self) -> Generator[None, None, Client]:
        """Yield until a backend has answered the handshake."""
        if self.own and self.own.process.poll() is not None:
            self.stop()
        if not self.own and (client := (yield from _running_backend())):
            return client
        self.own = self.own or OwnBackend()
        return Client((yield from self.own.address()))

    def check(self) -> None:
        """Report the death of our own backend at once, where a time-out would take a while."""
        if self.own:
            self.own.check()

    def stop(self) -> None:
        if self.own:
            self.own.stop()
            self.own = None


def _running_backend() -> Generator[None, None, Client | None]:
    address = os.environ.get("DILO_ADDRESS", f"tcp://{DEFAULT_HOST}:{DEFAULT_PORT}")
    if not address:
        return None
    client = Client(address)
    # An address that the user named is waited for, and is an error if it stays silent.
    deadline = time.monotonic() + (float("inf") if "DILO_ADDRESS" in os.environ else PROBE_SECONDS)
    answered = False
    try:
        for _ in client.wait(client.send("hello")):
            if time.monotonic() > deadline:
                return None
            yield
        answered = True
        return client
    finally:
        if not answered:
            client.close()


def _dilo_command() -> list[str]:
    if python := os.environ.get("DILO_PYTHON"):
        return [python, "-m", "dilo_backend"]
    if find_spec("torch") and find_spec("dilo_backend"):  # Blender as a module, in the backend's environment.
        return [sys.executable, "-m", "dilo_backend"]
    folders = [CHECKOUT / ".venv" / "bin", CHECKOUT / ".venv" / "Scripts", os.environ.get("PATH", "")]
    if dilo := shutil.which("dilo", path=os.pathsep.join(map(str, folders))):
        return [dilo]
    raise TransferError(
        "The DiLO backend is not installed. Run 'python scripts/run.py setup' in the project's folder, "
        "or set DILO_PYTHON to a Python that has it"
    )


connector = Connector()
