"""Run functions in processes of their own: each method starts cold, and can be ended without losing its readings."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any


def yielded_by(function: str, argument: object, seconds: float) -> Iterator[Any]:
    """What "module:function" of this package yields within the time. Its failure is a `ChildProcessError`."""
    context, deadline = get_context("spawn"), time.monotonic() + seconds
    inlet, outlet = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(f"{__package__}.{function}", argument, outlet))
    child.start()
    outlet.close()
    try:
        while inlet.poll(max(deadline - time.monotonic(), 0)) and (found := inlet.recv()) is not None:
            yield found
    except EOFError as problem:
        raise ChildProcessError(f"{function} failed") from problem
    finally:
        assert child.pid
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join()


def _run(function: str, argument: object, outlet: Connection) -> None:
    os.setsid()  # So that whatever this starts is ended with it.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Blender's chatter must stay out of the tables.
    for found in resolve_name(function)(argument) or ():
        outlet.send(found)
    outlet.send(None)
