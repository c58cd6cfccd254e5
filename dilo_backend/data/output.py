"""Outputs appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dilo_backend.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".dilo-") as scratch:
        draft = Path(scratch) / path.name
        yield draft
        draft.replace(path)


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
        raise InputError(f"{path} already exists and is not an empty folder; remove it or choose another")
