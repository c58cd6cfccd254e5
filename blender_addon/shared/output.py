"""Outputs appear whole or not at all, and never in the place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class OutputError(OSError):
    """A result cannot be written where it was asked for, as on a full disk."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors, which name a temporary file or none, into one that names `path`."""
    try:
        yield
    except OSError as problem:
        cause = problem.__cause__ or problem
        raise OutputError(f"{path} cannot be written: {getattr(cause, 'strerror', None) or cause}") from cause


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once the block has succeeded."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not tempfile's folder: on Windows, a file that is moved out of that stays private to its owner.
        (scratch := path.with_name(f".dilo-{secrets.token_hex(4)}")).mkdir()
        try:
            draft = scratch / path.name
            yield draft
            if draft.is_file():
                # Without this, a power cut may leave the new name on an empty file.
                with draft.open("ab") as file:
                    os.fsync(file.fileno())
            draft.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill. Old and new files must never mix, so `path` may not hold anything yet."""
    check_new_folder(path)
    with replacing(path.resolve()) as draft:
        draft.mkdir()
        yield draft
        if path.exists():
            path.rmdir()


def check_new_folder(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise OutputError(f"{path} already exists and is not an empty folder; remove it or choose another")


def check_file(path: Path) -> None:
    if path.is_dir():
        raise OutputError(f"{path} is a folder; choose another output")


def check_not_input(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input, also through a link or in another case of letters."""
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise OutputError(f"{output} is one of the inputs; choose another output")
