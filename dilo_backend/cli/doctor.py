from collections.abc import Callable
from functools import partial
from typing import Annotated

from typer import Exit, Option

from blender_addon.shared.errors import TransferError
from dilo_backend.errors import DiloError


def doctor(
    blender: Annotated[str | None, Option(help="The Blender to try. Default: the one on the PATH, if any.")] = None,
) -> None:
    """Say what is wrong with this set-up."""
    from dilo_backend.extension import checks

    every: dict[str, Callable[[], str]] = {
        "Packages": checks.packages,
        "Device": checks.device,
        "Models": checks.models,
        "Cache": checks.cache,
        "Backend": checks.backend,
        "Add-on": partial(checks.addon, blender),
    }
    healthy = True
    for name, check in every.items():
        try:
            print(f"ok       {name}: {check()}", flush=True)
        except Exception as problem:  # A broken library can raise anything, and the other checks should still run.
            healthy = False
            known = isinstance(problem, DiloError | TransferError | OSError)
            print(f"PROBLEM  {name}: {problem if known else repr(problem)}", flush=True)
    raise Exit(0 if healthy else 1)
