"""Another Python's process, with its output in a file."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from ..shared.errors import TransferError

# Holds the last lines, however long the log has grown.
TAIL_BYTES = 8192


def clean_environment() -> dict[str, str]:
    """Without the settings that would point another Python at this one's libraries."""
    return {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONHOME")}


class Child:
    def __init__(self, command: list[str], log: Path, folder: Path, **variables: str) -> None:
        """Python imports from its working `folder` first, so that must not be one with a user's files."""
        self._log = log
        try:
            with log.open("ab") as output:
                self._start = output.tell()
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    bufsize=0,
                    cwd=folder,
                    env=clean_environment() | {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"} | variables,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as problem:
            raise TransferError(f"Cannot start the backend with {command[0]}: {problem.strerror}") from problem

    def tell(self, line: str) -> None:
        assert self.process.stdin
        with suppress(OSError):  # It has ended already, and its log says why.
            self.process.stdin.write(f"{line}\n".encode())

    def last_lines(self) -> list[str]:
        with self._log.open("rb") as output:
            output.seek(max(self._start, self._log.stat().st_size - TAIL_BYTES))
            return output.read().decode(errors="replace").strip().splitlines() or [""]

    def stop(self) -> None:
        with self.process:  # Closes its input and waits.
            self.process.kill()
