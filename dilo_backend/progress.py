"""Progress bars for long jobs, on standard error."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")


def track(items: Sequence[Item], label: str) -> Iterable[Item]:
    return rich.progress.track(items, description=label, console=Console(stderr=True))


@contextmanager
def counting(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call for each item. The bar shows in a terminal only, and leaves nothing behind."""
    console = Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(label, total=total)
        yield lambda: progress.advance(bar)
