"""Run jobs one after another on one backend, whatever becomes of each, and report on them."""

import sys
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..shared.errors import TransferError
from ..shared.formats.versions import write_json
from .jobs import Job
from .stamps import digests, is_finished, mark_finished, mark_unfinished
from .supervisor import Journal
from .transfer import run_job

STATES = DONE, SKIPPED, FAILED, PENDING = "done", "skipped", "failed", "pending"
USERS_ERRORS = TransferError, OSError


def check_outputs(jobs: Sequence[Job], report: Path | None, manifest: Path | None) -> None:
    """Refuse jobs that write what any job reads or another writes, also where file names ignore case."""
    inputs = {file for job in jobs for file in job.input_files} | ({manifest} if manifest else set())
    taken = {str(file.resolve()).casefold(): "one of the inputs; choose another output" for file in inputs}
    for output in [*(output for job in jobs for output in job.outputs), *([report] if report else [])]:
        if (place := str(output.resolve()).casefold()) in taken:
            raise TransferError(f"{output} is {taken[place]}")
        taken[place] = "written twice; put {source}, {action} or {target} in its name, or give an entry a 'name'"


def shard_of(jobs: Sequence[Job], number: int, count: int) -> Sequence[Job]:
    """Return one of `count` equal runs of jobs, numbered from 1."""
    return jobs[(number - 1) * len(jobs) // count : number * len(jobs) // count]


def run_jobs(jobs: Sequence[Job], report: Path | None, journal: Journal, stamped: bool, force: bool) -> bool:
    """Return whether no job failed. `stamped` jobs are skipped once finished, unless by `force`."""
    entries = [_entry(job) for job in jobs]

    def write_report() -> dict[str, int]:
        counts = dict.fromkeys(STATES, 0) | Counter(entry["state"] for entry in entries)
        if report:
            write_json(report, {**counts, "jobs": entries})
        return counts

    def attempt(number: int, job: Job) -> dict[str, Any]:
        started = time.monotonic()
        try:
            if stamped and not force and is_finished(job):
                return {"state": SKIPPED}
            write_report()  # It is then true even if the run is killed.
            print(f"Job {number} of {len(jobs)}: {job}", flush=True)
            result = _done(job, stamped)
        except Exception as problem:
            if not isinstance(problem, USERS_ERRORS):
                traceback.print_exc()
            result = _failed(job, str(problem))
        return result | {"seconds": round(time.monotonic() - started, 2)}

    for number, (job, entry) in enumerate(zip(jobs, entries, strict=True), 1):
        entry |= journal.once(f"job {number}", partial(attempt, number, job), partial(_failed, job))
    counts = write_report()
    print(", ".join(f"{counts[state]} {state}" for state in (DONE, SKIPPED, FAILED)))
    return not counts[FAILED]


def _entry(job: Job) -> dict[str, Any]:
    source, *targets = (each and str(each.file or each.name) for each in (job.source, *job.targets))
    outputs = list(map(str, job.outputs))
    return {"state": PENDING, "source": source, "actions": job.settings.actions, "targets": targets, "outputs": outputs}


def _done(job: Job, stamped: bool) -> dict[str, Any]:
    inputs = digests(job.input_files) if stamped else {}
    mark_unfinished(job)
    outcome = run_job(job)
    if stamped:
        mark_finished(job, digests(outcome.linked) | inputs)
    print(*(f"Wrote {output}" for output in job.outputs), sep="\n", flush=True)
    clips = [{"action": clip.take.action, "first": clip.span[0], "last": clip.span[-1]} for clip in outcome.clips]
    return {"state": DONE, "summary": outcome.summary, "clips": clips, "fps": round(outcome.rate, 3)}


def _failed(job: Job, cause: str) -> dict[str, Any]:
    print(f"error: {job}: {cause}", file=sys.stderr, flush=True)
    return {"state": FAILED, "error": cause}
