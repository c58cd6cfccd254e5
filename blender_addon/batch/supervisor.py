"""Run a manifest in a second Blender, and start that again after a crash, so that only the job at fault fails."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import bpy

from ..client.settings import CHECKOUT
from ..shared.errors import TransferError
from ..shared.formats.versions import read_json, write_json

# Holds the journal's path in the worker.
JOURNAL_VARIABLE = "DILO_BATCH_JOURNAL"

Value = TypeVar("Value")


class Journal:
    """The results of a run's steps, and the step under way. With a `path`, they outlast the process."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.state: dict[str, Any] = {"results": {}, "crashes": {}, "running": None, "status": None}
        if path and path.exists():
            self.state = read_json(path)

    def once(self, step: str, work: Callable[[], Value], if_crashed: Callable[[str], Value]) -> Value:
        """Return the result of `work`, which JSON must hold; or what `if_crashed` makes of the cause of a crash."""
        results, crashes = self.state["results"], self.state["crashes"]
        if step not in results:
            self.record(running=step)
            results[step] = if_crashed(crashes[step]) if step in crashes else work()
            self.record(running=None)
        return results[step]

    def finish(self, status: int) -> None:
        """End a worker at once, since Blender's module can hang as the interpreter shuts down."""
        self.record(status=status)
        if self.path:
            sys.stdout.flush()
            os._exit(status)

    def record(self, **changes: Any) -> None:
        self.state |= changes
        if self.path:
            write_json(self.path, self.state)


def worker_journal() -> Journal | None:
    """Return the journal if this process is a worker, which from now on ends with its supervisor."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    if not (path := os.environ.pop(JOURNAL_VARIABLE, None)):
        return None
    threading.Thread(target=watch, daemon=True).start()
    return Journal(Path(path))


def supervise() -> int:
    """Run this process's command line in workers until one gets to the end, and return its exit status."""
    program = [bpy.app.binary_path] if bpy.app.binary_path else [sys.executable, str(CHECKOUT / "scripts" / "batch.py")]
    with TemporaryDirectory(prefix="dilo-") as folder:
        path = Path(folder, "journal.json")
        environment = os.environ | {JOURNAL_VARIABLE: str(path)}
        while True:
            with subprocess.Popen([*program, *sys.argv[1:]], stdin=subprocess.PIPE, env=environment) as worker:
                code = worker.wait()
            journal, cause = Journal(path), f"Blender crashed with status {code}"
            status, step, crashes = (journal.state[key] for key in ("status", "running", "crashes"))
            if status is not None:
                return status
            if step is None or step in crashes:
                raise TransferError(f"{cause} outside any job")
            journal.record(crashes=crashes | {step: cause}, running=None)
