"""The backend that the add-on starts."""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from ..shared.errors import TransferError
from ..shared.pythons import CHECKOUT, IN_CHECKOUT, START_SECONDS
from ..shared.wire import READY
from .child import Child
from .client import Client
from .settings import Settings

# No network lies between, so only a machine deep in swap keeps a healthy backend silent this long.
FROZEN_SECONDS = 8.0
# A process's sockets close a moment before its exit status can be read.
EXIT_SECONDS = 0.5


class OwnBackend:
    """A child process on a free loopback port, which lets in only those who know the password that it was given.

    It exits when its standard input closes, so even a crash of Blender leaves nothing behind.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings().with_environment()
        if not (dilo := settings.command()):
            raise TransferError(
                "The DiLO backend is not set up yet. Press Set up backend in the panel or, "
                "in a checkout of the project, run 'python scripts/run.py setup'"
            )
        program = os.path.abspath(shutil.which(dilo[0]) or dilo[0])  # noqa: PTH100  Resolving would leave a venv.
        command = [program, *dilo[1:], "serve", "--port", "0", "--attached"]
        if settings.models:
            command += ["--models", str(Path(settings.models).absolute())]
        self._folder = tempfile.TemporaryDirectory(prefix="dilo-", ignore_cleanup_errors=True)
        folder = Path(self._folder.name)
        self._child = Child(command, folder / "backend.log", CHECKOUT if IN_CHECKOUT else folder)
        self.process = self._child.process
        self._address = ""
        # Other users can read a command line, but not a pipe.
        self._password = secrets.token_hex()
        self._child.tell(self._password)

    def address(self) -> Generator[None, None, str]:
        """Yield until the backend listens. The address holds its password."""
        deadline = time.monotonic() + START_SECONDS
        while not self._address:
            self.check()
            if ready := re.search(f"{READY}tcp://(\\S+)", "\n".join(self._child.last_lines())):
                self._address = f"tcp://{self._password}@{ready[1]}"
            elif time.monotonic() > deadline:
                self._child.stop()
                raise TransferError(f"The backend did not start within {START_SECONDS} seconds")
            time.sleep(0.005)
            yield
        return self._address

    def client(self) -> Generator[None, None, Client]:
        return Client((yield from self.address()), FROZEN_SECONDS, when_lost=self._end)

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def check(self) -> None:
        if not self.running:
            killed = self.process.returncode < 0 or self._child.last_lines()[-1].startswith(READY)
            cause = "it may have run out of memory" if killed else self._child.failure()
            raise TransferError(f"The backend ended with status {self.process.returncode}: {cause}")

    def stop(self) -> None:
        self._child.stop()
        self._folder.cleanup()

    def _end(self) -> None:
        """A frozen backend is ended, so that the next try starts another."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(EXIT_SECONDS)
        self.check()
        self._child.stop()
        raise TransferError("The backend stopped answering and has been ended; try again")
