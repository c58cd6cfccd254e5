"""What the extension's zip carries for the backend, and the note that says which Python has it installed."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from .pythons import python_exists

# In the zip: the backend's wheel and pip's.
BUNDLE = "backend"
NOTE = "python.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Installed:
    """A Python that has the backend, and the name of the wheel that it came from, if it came from the zip."""

    python: str
    wheel: str = ""

    @classmethod
    def read(cls, folder: Path) -> "Installed | None":
        """Return the note in a folder, or None if it is missing or of another format, or its Python is gone."""
        try:
            fields = json.loads((folder / NOTE).read_bytes())
            if fields["format_version"] == FORMAT_VERSION and python_exists(Path(fields["python"])):
                return cls(fields["python"], fields["wheel"])
        except (OSError, ValueError, LookupError, TypeError):
            pass
        return None

    def write(self, folder: Path) -> None:
        draft = folder / f"{NOTE}.draft"
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}))
        draft.replace(folder / NOTE)
