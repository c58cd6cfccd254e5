"""Errors meant for users. Each message names the thing at fault and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class DiloError(Exception):
    """The CLI, the server and the panel show these without a traceback."""


class InputError(DiloError):
    """A file, mesh, setting or request cannot be used as it is."""


class FitError(DiloError):
    """The meshes are valid, but cannot be matched well enough for a usable result."""


@contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Turn any failure of a parser into one InputError line that names the file."""
    try:
        yield
    except DiloError:
        raise
    except MemoryError as problem:
        raise InputError(f"{path} does not fit in this machine's memory") from problem
    except Exception as problem:
        cause = f"it lacks {problem}" if isinstance(problem, KeyError) else " ".join(str(problem).split())
        raise InputError(f"{path} cannot be read as {kind}: {cause or 'it is cut short'}") from problem
