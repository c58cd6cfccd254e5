"""The methods that are whole commands, timed from their start to their end."""

import json
import os
import subprocess
from pathlib import Path

from blender_addon.client.client import finished
from blender_addon.client.own import OwnBackend
from scripts.benchmark.speed.subject import FIRST, SOURCE, TARGET, Readings, Subject, frames_of, seconds
from scripts.run import BACKEND, BLENDER

BATCH = Path(__file__).parents[2] / "batch.py"
DILO = BACKEND.python, "-m", "dilo_backend"


def cli(subject: Subject) -> Readings:
    """A command knows nothing of the one before it, so a first pose is timed only beside another."""
    return _transfers("cli", subject, subject.runs if 1 in subject.counts else subject.counts)


def served(subject: Subject) -> Readings:
    """`dilo transfer` while a backend runs."""
    os.environ["DILO_ADDRESS"] = finished((backend := OwnBackend()).address())
    yield from _transfers("served", subject, subject.runs)
    backend.stop()


def _transfers(name: str, subject: Subject, runs: tuple[int, ...]) -> Readings:
    for run in runs:
        words = subject.clip(run), subject.target, "-o", (output := subject.folder / "out.npz")
        yield name, run, seconds(_run, *DILO, "transfer", *words, *subject.case.flags)
        output.unlink()


def batch(subject: Subject) -> Readings:
    """Two poses are the two jobs of one manifest, and each clip is a command of its own."""
    if 1 in subject.counts:
        manifest, report = subject.folder / "jobs.json", subject.folder / "report.json"
        sources = [{"object": SOURCE, "name": str(run), "frames": [frames_of(run)[0]] * 2} for run in (FIRST, 1)]
        jobs = {"source": sources, "target": [{"object": TARGET}], "output": "out-{source}.blend"}
        manifest.write_text(json.dumps({"format_version": 1, "scene": str(subject.scene), **jobs}))
        both = seconds(_run, BLENDER.python, BATCH, "--manifest", manifest, "--report", report, "--force")
        second = json.loads(report.read_text())["jobs"][1]["seconds"]
        yield from (("batch", FIRST, both - second), ("batch", 1, second))
    for count in sorted(set(subject.counts) - {1}):
        output, frames = subject.folder / "out.blend", frames_of(count)
        words = "--source", SOURCE, "--target", TARGET, "--frames", frames[0], frames[-1], "--output", output
        yield "batch", count, seconds(_run, BLENDER.python, BATCH, subject.scene, *words, *subject.case.flags)
        output.unlink()


def _run(*words: object) -> None:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
