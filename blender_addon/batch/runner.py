"""Run jobs one after another on one backend, whatever becomes of each, and report on them."""

import sys
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from blender_addon.shared.formats import write_json
from dilo_backend.errors import DiloError

from ..shared.errors import TransferError
from .jobs import Job
from .perform import perform
from .stamps import digests, is_finished, mark_finished, mark_unfinished

STATES = DONE, SKIPPED, FAILED, PENDING = "done", "skipped", "failed", "pending"
USERS_ERRORS = TransferError, DiloError, OSError


def check_outputs(jobs: Sequence[Job], report: Path | None, manifest: Path | None) -> None:
    """No job may write what any reads, or what another writes, even where file names ignore case."""
    inputs = {file for job in jobs for file in job.inputs} | ({manifest} if manifest else set())
    taken = {str(file.resolve()).casefold(): "one of the inputs; choose another output" for file in inputs}
    for output in [*(output for job in jobs for output in job.outputs), *([report] if report else [])]:
        if (place := str(output.resolve()).casefold()) in taken:
            raise TransferError(f"{output} is {taken[place]}")
        taken[place] = "written twice; put {source}, {action} or {target} in its name, or give an entry a 'name'"


def shard_of(jobs: Sequence[Job], number: int, count: int) -> Sequence[Job]:
    """One of `count` runs of jobs, numbered from 1."""
    return jobs[(number - 1) * len(jobs) // count : number * len(jobs) // count]


def run_jobs(jobs: Sequence[Job], report: Path | None, stamped: bool, force: bool) -> bool:
    """Whether none failed. `stamped` jobs are skipped once finished, unless by `force`."""
    entries = [_entry(job) for job in jobs]

    def write_report() -> dict[str, int]:
        counts = dict.fromkeys(STATES, 0) | Counter(entry["state"] for entry in entries)
        if report:
            write_json(report, {**counts, "jobs": entries})
        return counts

    for number, (job, entry) in enumerate(zip(jobs, entries, strict=True), 1):
        if stamped and not force and is_finished(job):
            entry["state"] = SKIPPED
            continue
        write_report()  # It is then true even if Blender crashes.
        print(f"Job {number} of {len(jobs)}: {job}", flush=True)
        started = time.monotonic()
        entry |= _attempt(job, stamped) | {"seconds": round(time.monotonic() - started, 2)}
    counts = write_report()
    print(", ".join(f"{counts[state]} {state}" for state in (DONE, SKIPPED, FAILED)))
    return not counts[FAILED]


def _entry(job: Job) -> dict[str, Any]:
    source, *targets = (role and str(role.file or role.name) for role in (job.source, *job.targets))
    outputs = list(map(str, job.outputs))
    return {"state": PENDING, "source": source, "actions": job.settings.actions, "targets": targets, "outputs": outputs}


def _attempt(job: Job, stamped: bool) -> dict[str, Any]:
    try:
        inputs = digests(job.inputs) if stamped else {}
        mark_unfinished(job)
        outcome = perform(job)
        if stamped:
            mark_finished(job, inputs | digests(outcome.linked))
    except Exception as problem:
        if not isinstance(problem, USERS_ERRORS):
            traceback.print_exc()
        print(f"error: {job}: {problem}", file=sys.stderr, flush=True)
        return {"state": FAILED, "error": str(problem)}
    print(*(f"Wrote {output}" for output in job.outputs), sep="\n")
    clips = [{"action": clip.take.action, "first": clip.span[0], "last": clip.span[-1]} for clip in outcome.clips]
    return {"state": DONE, "summary": outcome.summary, "clips": clips}
