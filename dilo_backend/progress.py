"""Progress bars for long jobs, on standard error."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")


def track(items: Sequence[Item], label: str) -> Iterable[Item]:
    return rich.progress.track(items, description=label, console=Console(stderr=True))
