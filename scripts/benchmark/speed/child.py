"""Run functions in processes of their own: each method starts cold, and can be ended without losing its readings."""

import os
import pickle
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from scripts.run import BACKEND, BLENDER, ROOT

# The modules of this package that import bpy. The others run in the backend's environment.
IN_BLENDER = "in_blender", "scenes"


def yielded_by(function: str, argument: object, seconds: float) -> Iterator[Any]:
    """What "module:function" of this package yields within the time. Its failure is a `ChildProcessError`."""
    environment, deadline = BLENDER if function.startswith(IN_BLENDER) else BACKEND, time.monotonic() + seconds
    command = [str(environment.python), "-m", __name__, f"{__package__}.{function}"]
    # Unbuffered, so that `select` sees each reading. In a session of its own, whatever it starts is ended with it.
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT, start_new_session=True
    ) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump(argument, child.stdin)
            while select.select([child.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
                if (found := pickle.load(child.stdout)) is None:
                    return
                yield found
        except EOFError as problem:
            with suppress(subprocess.TimeoutExpired):
                child.wait(5)  # It is printing its traceback.
            raise ChildProcessError(f"{function} failed") from problem
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def _run(function: str) -> None:
    with os.fdopen(os.dup(1), "wb", buffering=0) as outlet:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Blender's chatter must stay out of the readings.
        for found in resolve_name(function)(pickle.load(sys.stdin.buffer)) or ():
            pickle.dump(found, outlet)
        pickle.dump(None, outlet)


if __name__ == "__main__":
    _run(sys.argv[1])
