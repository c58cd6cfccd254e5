"""The Pythons that the add-on and the backend run in, and how one starts another."""

import os
import re
from pathlib import Path

# Blender 4.2 to 5.0 bundle the first; later ones and some Linux distributions use the second.
BLENDER_PYTHONS = ("3.11", "3.13")
CHECKOUT = Path(__file__).resolve().parents[2]
IN_CHECKOUT = (CHECKOUT / "scripts" / "run.py").exists()
UV_REQUIREMENT = "uv>=0.14"
# The longest that a backend may take to start: importing torch from a cold network drive is this slow.
START_SECONDS = 180


def environment_python(folder: Path) -> Path:
    """Return the path of a virtual environment's Python."""
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def python_exists(python: Path) -> bool:
    """Return whether a Python is there and, if it is a virtual environment's, also the one that it was made from.

    On Windows an environment holds a launcher and no link, which stays when its Python is uninstalled.
    """
    if not python.is_file():
        return False
    config = python.parent.parent / "pyvenv.cfg"
    home = config.is_file() and re.search(r"^home = (.+)$", config.read_text("utf-8"), re.MULTILINE)
    return not home or any(Path(home[1]).glob("python*"))


def clean_environment() -> dict[str, str]:
    """Return the environment variables, less those that would point another Python at this one's libraries."""
    return {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONHOME")}
