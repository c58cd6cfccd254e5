"""scikit-learn and UMAP are installed only on request."""

from collections.abc import Iterator
from contextlib import contextmanager

from dilo_backend.errors import InputError


@contextmanager
def needs_analysis_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as problem:
        raise InputError(f'This needs {problem.name}: run pip install ".[analysis]" in the project') from problem
