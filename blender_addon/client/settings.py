"""Which backend to use. Environment variables come before the add-on's preferences."""

import os
import shutil
import sys
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec

from ..shared.pythons import CHECKOUT, IN_CHECKOUT, environment_python, python_exists


@dataclass(frozen=True)
class Settings:
    """A running backend's `address` and `key` file, or else the `python` and folder of `models` to start one with."""

    address: str = ""
    key: str = ""
    python: str = ""
    models: str = ""

    def with_environment(self) -> "Settings":
        """Return the settings overridden by DILO_ADDRESS, DILO_KEY, DILO_PYTHON and DILO_MODELS."""
        given = {field.name: os.environ.get(f"DILO_{field.name.upper()}") for field in fields(self)}
        return replace(self, **{name: value for name, value in given.items() if value})

    def command(self) -> list[str] | None:
        """Return the command line that runs `dilo`, or None if it is not installed."""
        if python := self.python or _nearby_python():
            return [python, "-m", "dilo_backend"]
        return [dilo] if (dilo := shutil.which("dilo")) else None


def _nearby_python() -> str | None:
    if find_spec("torch") and find_spec("dilo_backend"):  # A client in the backend's own environment.
        return sys.executable
    python = environment_python(CHECKOUT / ".venv")
    return str(python) if IN_CHECKOUT and python_exists(python) else None
