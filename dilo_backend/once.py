"""Results that belong to an object, but are worked out in another module."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Work = TypeVar("Work", bound=Callable[..., Any])


def once(work: Work) -> Work:
    """Keep a function's results on its first argument, as `cached_property` would: they live as long as it does."""

    @wraps(work)
    def kept(subject: object, *more: object) -> Any:
        results = vars(subject).setdefault("_once", {})
        if (key := (work, *more)) not in results:
            results[key] = work(subject, *more)
        return results[key]

    return cast(Work, kept)
