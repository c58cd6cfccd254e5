"""The methods that are whole commands, timed from their start to their end."""

import json
import re
import subprocess
from pathlib import Path

from scripts.benchmark.speed.subject import FIRST, SOURCE, TARGET, Readings, Subject, frames_of, seconds
from scripts.run import BACKEND, BLENDER

BATCH = Path(__file__).parents[2] / "batch.py"
LIGHT = {
    "help": (BACKEND.python, "-m", "dilo_backend", "--help"),
    "enable": (BLENDER.python, "-c", "import bpy, blender_addon; blender_addon.register(); blender_addon.unregister()"),
}


def cli(subject: Subject) -> Readings:
    for run in subject.runs:
        words = subject.clip(run), subject.target, "-o", subject.folder / "out.npz"
        yield "cli", run, seconds(_run, BACKEND.python, "-m", "dilo_backend", "transfer", *words)
        words[-1].unlink()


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
        yield "batch", count, seconds(_run, BLENDER.python, BATCH, subject.scene, *words)
        output.unlink()


def imports(subject: Subject) -> Readings:
    for name, (python, *words) in LIGHT.items():
        yield name, FIRST, len(re.findall(r"\| +torch\b", _run(python, "-X", "importtime", *words)))


def _run(*words: object) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stderr
