"""A child process, with its output in a log file."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from ..shared.errors import TransferError
from ..shared.pythons import clean_environment

# Holds the last lines, however long the log has grown.
TAIL_BYTES = 8192
# uv gives an error's causes on the lines after it.
ERROR_LINES = 3
# What importing PyTorch prints on Windows if the C++ runtime is missing, or too old.
NO_RUNTIME = r"Visual C\+\+ Redistributable is not installed|WinError (126|1114)\]"
RUNTIME_REMEDY = (
    "PyTorch needs the current Microsoft Visual C++ Redistributable; "
    "install it from https://aka.ms/vs/17/release/vc_redist.x64.exe and try again"
)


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

    def failure(self) -> str:
        """Return why the process failed, in one line: its first error, or else the last thing that it printed."""
        lines = [line.strip() for line in self.last_lines()]
        if any(re.search(NO_RUNTIME, line) for line in lines):
            return RUNTIME_REMEDY
        start = next((at for at, line in enumerate(lines) if line.lower().startswith("error: ")), len(lines) - 1)
        return re.sub("(?i)^error: ", "", " ".join(lines[start : start + ERROR_LINES]))

    def stop(self) -> None:
        with self.process:  # Closes its input and waits.
            self.process.kill()
