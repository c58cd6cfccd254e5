"""The readings as Markdown: all the timings, and each goal with its verdict."""

import math
from collections.abc import Iterable, Iterator

from scripts.benchmark.speed.subject import FIRST

# By what was measured, the target's vertices and the frames: a value, or why there is none.
Results = dict[tuple[str, int, int], float | str]
TOO_LARGE, FAILED, NOT_RUN = "too large", "failed", "not run"
# The sizes that the goals speak of.
USUAL, LARGE, HUGE = 14_000, 100_000, 1_000_000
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

# The measure, its readings as text, the figure that is judged, its unit, and the most that it may be.
Goal = tuple[str, str, float, str, float]


def tables(results: Results, sizes: list[int], counts: list[int]) -> str:
    timings = [
        [f"{size:,}", {FIRST: "First pose", 1: "Another pose"}.get(run, f"{run:,} frames")]
        + [
            _cell(results.get((method, size, FIRST if (method, run) == ("cli", 1) else run), NOT_RUN))
            for method in COLUMNS
        ]
        for size in sizes
        for run in (FIRST, *counts)
    ]
    goals = [
        [measure, readings, f"{_number(value)}{unit}", f"{most:.2g}{unit}", "met" if value <= most else "**missed**"]
        if math.isfinite(value)
        else [measure, "", "", f"{most:.2g}{unit}", NOT_RUN]
        for measure, readings, value, unit, most in _goals(results)
    ]
    return "\n\n".join(
        [
            _table(["Vertices", "Seconds for", *COLUMNS.values()], timings),
            _table(["Measure", "Readings", "Result", "At most", "Goal"], goals),
        ]
    )


def _goals(results: Results) -> Iterator[Goal]:
    def get(name: str, size: int, run: int = FIRST) -> float:
        value = results.get((name, size, run), NOT_RUN)
        return math.nan if isinstance(value, str) else value

    def further(name: str, size: int) -> float:
        return (get(name, size, SHORT) - get(name, size, 1)) / (SHORT - 1)

    def ratio(measure: str, own: float, other: float, most: float, unit: str = "s") -> Goal:
        scale = {"s": 1, "ms": 1e3, "GB": 1e-9}[unit]
        return (
            measure,
            f"{_number(scale * own)} and {_number(scale * other)} {unit}",
            own / other,
            "\N{MULTIPLICATION SIGN}",
            most,
        )

    for size, most in ((USUAL, 1), (LARGE, 0.5)):
        frame = f"Each further frame, {size:,} vertices"
        yield ratio(
            f"{frame}: Python to the modifier alone", further("python", size), get("modifier", size), most, "ms"
        )
        baked = further("per_frame", size), further("surface_deform", size)
        yield ratio(f"{frame}: panel to Surface Deform, both baked to keys", *baked, most, "ms")
        if size == USUAL:
            yield ratio(f"{frame}: Python to Sumner", further("python", size), further("sumner", size), 0.2, "ms")
    yield ratio(
        f"Registering two new meshes of {USUAL:,} vertices, to a bind", get("python", USUAL), get("bind", USUAL), 20
    )
    for size in (USUAL, LARGE):
        yield ratio(
            f"Another pose in the panel, {size:,} vertices, to a bind", get("compact", size, 1), get("bind", size), 1
        )
    yield ratio("A second `batch.py` job, to registering", get("batch", USUAL, 1), get("python", USUAL), 0.5)
    for size in (USUAL, LARGE):
        # As the two work side by side, this is the part of Blender's work that the backend's does not hide.
        whole, own = get("per_frame", size, LONG), get("python", size, LONG)
        yield ratio(
            f"Socket, reading and writing, to a bake of {LONG:,} frames, {size:,} vertices", whole - own, whole, 1 / 3
        )
    yield (
        f"Longest stall of the interface, {LARGE:,} vertices",
        f"{SHORT} frames",
        get("stall", LARGE, SHORT),
        " s",
        0.1,
    )
    peaks = (get("memory", LARGE, run) for run in (LONG, SHORT))
    yield ratio(f"Backend memory, {LONG:,} frames to {SHORT}", next(peaks), next(peaks), FLAT, "GB")
    for size, run, most in ((LARGE, LONG, 2), (HUGE, SHORT, 6)):
        yield f"Backend memory, {size:,} vertices", f"{run:,} frames", get("memory", size, run) / 1e9, " GB", most
    for name, interface in (("python", "Python"), ("per_frame", "panel")):
        times = f"Ten times the {{}}, {interface}".format
        yield ratio(times(f"frames at {LARGE:,} vertices"), get(name, LARGE, LONG), get(name, LARGE, SHORT), 12)
        yield ratio(times(f"vertices for {SHORT} frames"), get(name, HUGE, SHORT), get(name, LARGE, SHORT), 12)
    for name, measure in (("help", "`dilo --help`"), ("enable", "enabling the add-on")):
        size = next((size for each, size, _ in results if each == name), 0)
        yield f"PyTorch's modules imported by {measure}", "", get(name, size), "", 0


def _cell(value: float | str) -> str:
    return value if isinstance(value, str) else _number(value)


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(
        [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *(f"| {' | '.join(row)} |" for row in rows)]
    )
