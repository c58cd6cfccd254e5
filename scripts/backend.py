"""Lets a test or a benchmark that runs in Blender's Python call a function that needs PyTorch."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

from scripts.run import BACKEND, ROOT

# Protocol 5 pickles arrays through a function that NumPy 1 and 2 keep in different modules.
PROTOCOL = 4

Function = TypeVar("Function", bound=Callable[..., Any])


def in_backend(function: Function) -> Function:
    """Run a function of an importable module in the backend's environment. Its arguments and its result are pickled."""
    if find_spec("torch"):
        return function
    name = f"{function.__module__}:{function.__name__}"

    @wraps(function)
    def call(*arguments: Any) -> Any:
        worker = _worker()
        assert worker.stdin and worker.stdout
        pickle.dump((name, arguments), worker.stdin, PROTOCOL)
        worker.stdin.flush()
        try:
            return pickle.load(worker.stdout)
        except EOFError:
            _worker.cache_clear()
            raise RuntimeError(f"{name} failed in the backend's environment; its traceback is above") from None

    return cast(Function, call)


@cache
def _worker() -> "subprocess.Popen[bytes]":
    """One process serves all calls, and ends when this one closes its input."""
    command = [str(BACKEND.python), "-m", "scripts.backend"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT)


def _serve() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as replies, os.fdopen(sys.stdin.fileno(), "rb") as calls:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a function prints must stay out of the replies.
        while calls.peek(1):
            name, arguments = pickle.load(calls)
            pickle.dump(resolve_name(name)(*arguments), replies, PROTOCOL)
            replies.flush()


if __name__ == "__main__":
    _serve()
