"""Figures that a command reports, as versioned JSON."""

import json
from collections.abc import Mapping
from pathlib import Path

from blender_addon.shared.output import replacing

FORMAT_VERSION = 1


def write_json(path: Path, content: Mapping[str, object]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1))
