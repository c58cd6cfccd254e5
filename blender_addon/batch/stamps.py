"""Tell which jobs are finished, by a hidden stamp beside each output that holds digests of it and of its inputs."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ..client.backend import connector
from ..client.client import finished
from ..client.settings import CHECKOUT
from ..scene.formats import companion_files
from ..shared.formats.versions import read_json, write_json
from .jobs import Job, is_blend

# Version 1 knew neither the output's content nor the release, so its jobs are done again.
FORMAT_VERSION = 2
PRODUCT_FILES = "blender_addon/**/*.py", "dilo_backend/**/*.py"

Digests = dict[str, str | None]


def is_finished(job: Job) -> bool:
    def holds(output: Path) -> bool:
        stamp = _read_stamp(output)
        return (
            bool(stamp)
            and (stamp["job"], stamp["output"]) == (_described(job), _digest(output))
            and all(_digest(Path(file)) == digest for file, digest in stamp["inputs"].items())
            and stamp["software"] == _software()
        )

    return all(map(holds, job.outputs))


def mark_unfinished(job: Job) -> None:
    """A .blend that has changed since its job may hold someone's work, and is kept as Blender's own backup is."""
    for output in job.outputs:
        if is_blend(output) and output.is_file() and _read_stamp(output).get("output") not in (None, _digest(output)):
            shutil.copy2(output, output.with_name(f"{output.name}1"))
        _stamp_path(output).unlink(missing_ok=True)


def mark_finished(job: Job, inputs: Digests) -> None:
    for output in job.outputs:
        stamp = {"job": _described(job), "software": _software(), "inputs": inputs, "output": _digest(output)}
        write_json(_stamp_path(output), stamp, FORMAT_VERSION)


def digests(files: Iterable[Path]) -> Digests:
    """Return the digests of files and of those that they refer to. A missing file has None."""
    return {str(each): _digest(each) for file in files for each in (file, *companion_files(file))}


@cache
def _software() -> str:
    """Return a digest of this checkout's code, and of the backend's release and models."""
    with closing(finished(connector.connect())) as client:
        models = finished(client.wait(client.send("models")))["models"]
    files = sorted(file for pattern in PRODUCT_FILES for file in CHECKOUT.glob(pattern))
    facts = (connector.greeting or {}).get("release"), models, list(map(_digest, files))
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _digest(file: Path) -> str | None:
    if not file.is_file():
        return None
    status = file.stat()
    return _content_digest(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _content_digest(file: Path, *_status: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _read_stamp(output: Path) -> dict[str, Any]:
    """Return an empty stamp for one that is missing, damaged or of another version."""
    with suppress(OSError, ValueError):
        stamp = read_json(_stamp_path(output), FORMAT_VERSION)
        if stamp.keys() >= {"job", "software", "inputs", "output"}:
            return stamp
    return {}


def _described(job: Job) -> str:
    return repr(replace(job, outputs=()))


def _stamp_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.dilo.json")
