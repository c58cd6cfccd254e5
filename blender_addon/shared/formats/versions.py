"""Format versions, and JSON files that carry one."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..output import replacing


def write_json(path: Path, content: Mapping[str, object], version: int = 1) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": version, **content}, indent=1))


def read_json(path: Path, version: int = 1) -> dict[str, Any]:
    return versioned(json.loads(path.read_bytes()), version)


def versioned(content: object, version: int) -> dict[str, Any]:
    """Return a file's parsed content, or raise ValueError unless it has a `format_version` of at most `version`."""
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int | float):
        raise ValueError(f"it lacks 'format_version', which should be the number {version}")
    if content["format_version"] > version:
        raise ValueError("it was written by a newer release of DiLO; upgrade to read it")
    return content
