"""Time each interface beside its alternatives, on Linux: python -m scripts.benchmark.speed [PART ...]"""

import argparse
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from scripts.benchmark.speed import goals, tables
from scripts.benchmark.speed.child import yielded_by
from scripts.benchmark.speed.subject import Case, Subject
from scripts.benchmark.speed.tables import FAILED, Results

MODULES = {
    "in_python": ("python", "sumner"),
    "in_blender": ("compact", "per_frame", "started", "stalls", "surface_deform"),
    "in_shell": ("cli", "served", "batch"),
}
# Each part's runs, and what makes its table.
PARTS = {
    "goals": (goals.RUNS, goals.table),
    "sizes": (tables.SIZE_RUNS, tables.by_size),
    "cases": (tables.CASE_RUNS, tables.by_case),
}
# No run takes nearly so many seconds.
LIMIT = 900


def main() -> int:
    parser = argparse.ArgumentParser("python -m scripts.benchmark.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="the tables to make (default: all)")
    parts, began = [PARTS[name] for name in parser.parse_args().parts or PARTS], time.monotonic()
    os.environ["DILO_ADDRESS"] = ""  # A backend that is running already may know the meshes.
    plan: dict[tuple[str, Case], set[int]] = {}
    for method, case, counts in (run for runs, _ in parts for run in runs):
        plan.setdefault((method, case), set()).update(counts)
    results = Results()
    with TemporaryDirectory() as folder:
        subjects = [(method, Subject(Path(folder), case, tuple(sorted(own)))) for (method, case), own in plan.items()]
        list(yielded_by("scenes:make", [subject for _, subject in subjects], LIMIT))
        for method, subject in subjects:
            print(f"{time.monotonic() - began:4.0f} s: {method}, {subject.case}", file=sys.stderr)
            os.environ["DILO_CACHE"] = mkdtemp(dir=folder)  # Each method has to register the meshes itself.
            module = next(name for name, methods in MODULES.items() if method in methods)
            try:
                for name, run, value in yielded_by(f"{module}:{method}", subject, LIMIT):
                    results[name, subject.case, run] = value
            except ChildProcessError:
                for run in subject.runs:
                    results.setdefault((method, subject.case, run), FAILED)
    print(*(table(results) for _, table in parts), sep="\n\n")
    return FAILED in results.values()


if __name__ == "__main__":
    sys.exit(main())
