"""Tell which jobs are finished, by a hidden file beside each output that says what it was made from."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from blender_addon.shared.formats import write_json

from .jobs import Job


def is_finished(job: Job) -> bool:
    try:
        stamps = [json.loads(_stamp(output).read_bytes()) for output in job.outputs]
        same = (
            each["job"] == _described(job) and each["inputs"] == digests(map(Path, each["inputs"])) for each in stamps
        )
        return all(map(Path.is_file, job.outputs)) and all(same)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def mark_unfinished(job: Job) -> None:
    for output in job.outputs:
        _stamp(output).unlink(missing_ok=True)


def mark_finished(job: Job, inputs: dict[str, str | None]) -> None:
    for output in job.outputs:
        write_json(_stamp(output), {"job": _described(job), "inputs": inputs})


def digests(files: Iterable[Path]) -> dict[str, str | None]:
    """Of the files' contents, and of the buffers of those that are .gltf. A file that is missing has none."""
    found = {}
    for file in files:
        found[str(file)] = _digest(file, file.stat().st_mtime_ns) if file.is_file() else None
        if file.suffix.lower() == ".gltf" and file.is_file():
            found |= digests(_buffers(file))
    return found


def _buffers(gltf: Path) -> list[Path]:
    try:
        addresses = [each["uri"] for each in json.loads(gltf.read_bytes())["buffers"]]
    except (ValueError, KeyError, TypeError):
        return []  # The importer says what is wrong.
    return [gltf.parent / unquote(each) for each in addresses if not each.startswith("data:")]


@cache
def _digest(file: Path, _modified: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _described(job: Job) -> str:
    return repr(replace(job, outputs=()))


def _stamp(output: Path) -> Path:
    return output.with_name(f".{output.name}.dilo.json")
