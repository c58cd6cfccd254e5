"""Time each interface beside its alternatives, on Linux or macOS: python -m scripts.benchmark.speed"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from scripts.benchmark.speed.child import yielded_by
from scripts.benchmark.speed.subject import Subject
from scripts.benchmark.speed.tables import FAILED, LARGE, NO_MESH, SHORT, TOO_LARGE, Results, tables

# Each method's module, in the order in which they get the time that there is.
METHODS = {
    "python": "in_python",
    "surface_deform": "in_blender",
    "per_frame": "in_blender",
    "stall": "in_blender",
    "imports": "in_shell",
    "compact": "in_blender",
    "sumner": "in_python",
    "batch": "in_shell",
    "cli": "in_shell",
}
# Most goals are judged by the first five. The others' largest runs wait until all else is done.
ESSENTIAL = list(METHODS)[:5]
# A bake holds about this many copies of its result.
COPIES = 4
# From this many vertices, or this many vertex positions, a run takes a good part of a minute.
SLOW_VERTICES, SLOW_POSITIONS = 500_000, 100_000_000


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m scripts.benchmark.speed", description=__doc__)
    add = parser.add_argument
    add("--vertices", nargs="+", type=int, default=[2000, 14_000, 100_000, 1_000_000], help="of the targets")
    add("--frames", nargs="+", type=int, default=[1, 250, 2500], help="of the clips")
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    add("--minutes", type=float, default=14, help="what is not done by then is left out")
    add("--gigabytes", type=float, default=20, help="what would need more memory is left out")
    return parser.parse_args()


def plan(subjects: list[Subject], methods: list[str]) -> Iterator[tuple[str, Subject]]:
    later = []
    for method in (each for each in METHODS if each in methods):
        if method == "imports":
            yield method, replace(subjects[0], vertices=NO_MESH)
        elif method == "stall":
            yield from ((method, replace(each, counts=(SHORT,))) for each in subjects if _has_stall_goal(each))
        elif method in ESSENTIAL:
            yield from ((method, each) for each in subjects)
        else:
            for each in subjects:
                quick = tuple(
                    n for n in each.counts if each.vertices < SLOW_VERTICES and n * each.vertices < SLOW_POSITIONS
                )
                if quick:
                    yield method, replace(each, counts=quick)
                if slow := each.counts[len(quick) :]:
                    later.append((method, replace(each, counts=slow)))
    # Factorising for a million vertices would take the time of all the others.
    yield from sorted(later, key=lambda each: (each[0] == "sumner", each[1].vertices))


def _has_stall_goal(subject: Subject) -> bool:
    return subject.vertices == LARGE and SHORT in subject.counts


def main() -> int:
    options, began = parse(), time.monotonic()
    os.environ["DILO_ADDRESS"] = ""  # A backend that is running already may know the meshes.
    sizes, counts = sorted(set(options.vertices)), sorted(set(options.frames))
    results: Results = {}
    with TemporaryDirectory() as folder:
        subjects = []
        for size in sizes:
            held = tuple(count for count in counts if COPIES * 12 * size * count < options.gigabytes * 1e9)
            subjects.append(Subject(Path(folder), size, held))
            results |= {(method, size, count): TOO_LARGE for method in METHODS for count in counts[len(held) :]}
        list(yielded_by("scenes:make", subjects, 3600))
        for method, subject in plan(subjects, options.methods):
            if (left := 60 * options.minutes - (time.monotonic() - began)) <= 0:
                break
            print(f"{time.monotonic() - began:4.0f} s: {method}, {subject.vertices:,} vertices", file=sys.stderr)
            os.environ["DILO_CACHE"] = mkdtemp(dir=folder)  # Each method has to register the meshes itself.
            try:
                for name, run, value in yielded_by(f"{METHODS[method]}:{method}", subject, left):
                    results.setdefault((name, subject.vertices, run), value)
            except ChildProcessError:
                results = {(method, subject.vertices, run): FAILED for run in subject.runs} | results
    print(tables(results, sizes, counts))
    return FAILED in results.values()


if __name__ == "__main__":
    sys.exit(main())
