"""The readings as Markdown: all the timings, and each goal with its verdict."""

import math
from collections.abc import Iterable, Iterator

from scripts.benchmark.speed.subject import FIRST

# By what was measured, the target's vertices and the frames: a value, or why there is none.
Results = dict[tuple[str, int, int], float | str]
TOO_LARGE, FAILED, NOT_RUN = "too large", "failed", "not run"
# The sizes that the goals speak of.
NO_MESH, USUAL, LARGE, HUGE = 0, 14_000, 100_000, 1_000_000
SHORT, LONG = 250, 2500
COLUMNS = {
    "python": "Python",
    "cli": "`dilo`",
    "per_frame": "Panel, key per frame",
    "compact": "Panel, compact keys",
    "batch": "`batch.py`",
    "surface_deform": "Surface Deform",
    "sumner": "Sumner",
}
# Peak memory wanders by about this factor from run to run.
FLAT = 1.1
TIMES = "\N{MULTIPLICATION SIGN}"
UNITS = {"s": 1, "ms": 1e3, "GB": 1e-9}


def tables(results: Results, sizes: list[int], counts: list[int]) -> str:
    timings = [
        [f"{size:,}", {FIRST: "First pose", 1: "Another pose"}.get(run, f"{run:,} frames")]
        + [_cell(results.get((method, size, run), NOT_RUN)) for method in COLUMNS]
        for size in sizes
        for run in (FIRST, *counts)
    ]
    first = _table(["Vertices", "Seconds for", *COLUMNS.values()], timings)
    return f"{first}\n\n{_table(['Measure', 'Vertices', 'Readings', 'Result', 'At most', 'Goal'], _goals(results))}"


def _goals(results: Results) -> Iterator[list[str]]:
    def get(name: str, size: int, run: int = FIRST) -> float:
        value = results.get((name, size, run), NOT_RUN)
        return math.nan if isinstance(value, str) else value

    def further(name: str, size: int) -> float:
        return (get(name, size, SHORT) - get(name, size, 1)) / (SHORT - 1)

    for size, most in ((USUAL, 1), (LARGE, 0.5)):
        alone = further("python", size), get("modifier", size)
        yield _ratio("Each further frame: Python to Surface Deform's modifier alone", size, *alone, most, "ms")
        baked = further("per_frame", size), further("surface_deform", size)
        yield _ratio("Each further frame: panel to Surface Deform, both baked to keys", size, *baked, most, "ms")
    solved = further("python", USUAL), further("sumner", USUAL)
    yield _ratio("Each further frame: Python to Sumner", USUAL, *solved, 0.2, "ms")
    registering = get("python", USUAL)
    yield _ratio("Registering two new meshes, to a Surface Deform bind", USUAL, registering, get("bind", USUAL), 20)
    for size in (USUAL, LARGE):
        yield _ratio("Another pose in the panel, to a bind", size, get("compact", size, 1), get("bind", size), 1)
    yield _ratio("A manifest's second job, to registering", USUAL, get("batch", USUAL, 1), registering, 0.5)
    for size in (USUAL, LARGE):
        busy = get("busy", size, LONG), get("per_frame", size, LONG)
        yield _ratio(f"Socket, reading and writing, to a whole bake of {LONG:,} frames", size, *busy, 1 / 3)
    yield _goal(f"Longest stall of the interface in {SHORT} frames", LARGE, get("stall", LARGE, SHORT), 0.1, " s")
    peaks = get("memory", LARGE, LONG), get("memory", LARGE, SHORT)
    yield _ratio(f"Backend memory, {LONG:,} frames to {SHORT}", LARGE, *peaks, FLAT, "GB")
    for size, run, most in ((LARGE, LONG, 2), (HUGE, SHORT, 6)):
        yield _goal(f"Backend memory for {run:,} frames", size, get("memory", size, run) / 1e9, most, " GB")
    for name, interface in (("python", "Python"), ("per_frame", "panel")):
        base = get(name, LARGE, SHORT)
        yield _ratio(f"Ten times {SHORT} frames, {interface}", LARGE, get(name, LARGE, LONG), base, 12)
        yield _ratio(f"Ten times the vertices for {SHORT} frames, {interface}", LARGE, get(name, HUGE, SHORT), base, 12)
    for name, action in (("help", "`dilo --help`"), ("enable", "enabling the add-on")):
        yield _goal(f"PyTorch's modules imported by {action}", NO_MESH, get(name, NO_MESH), 0, "")


def _ratio(measure: str, size: int, own: float, other: float, most: float, unit: str = "s") -> list[str]:
    readings = " and ".join(_number(UNITS[unit] * each) for each in (own, other))
    return _goal(measure, size, own / other, most, TIMES, f"{readings} {unit}")


def _goal(measure: str, size: int, value: float, most: float, unit: str, readings: str = "") -> list[str]:
    heads, limit = [measure, f"{size:,}" if size else ""], f"{most:.2g}{unit}"
    if math.isnan(value):
        return [*heads, "", "", limit, NOT_RUN]
    return [*heads, readings, f"{_number(value)}{unit}", limit, "met" if value <= most else "**missed**"]


def _cell(value: float | str) -> str:
    return value if isinstance(value, str) else _number(value)


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(
        [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *(f"| {' | '.join(row)} |" for row in rows)]
    )
