"""Each goal, with the readings that decide it."""

import math
from collections.abc import Iterator

from scripts.benchmark.speed.subject import FIRST, HUGE, LARGE, LONG, SHORT, USUAL, Case
from scripts.benchmark.speed.tables import NOT_RUN, Results, Runs, markdown, number

TIMES = "\N{MULTIPLICATION SIGN}"
UNITS = {"s": 1, "ms": 1e3}
PEOPLE = {size: Case(vertices=size) for size in (USUAL, LARGE, HUGE)}
LOOSE = {size: Case(vertices=size, contacts=False) for size in (USUAL, LARGE)}
CAPTURE = {size: Case("skeleton", size, armature=True) for size in (USUAL, HUGE)}
RIGGED = Case(vertices=HUGE, armature=True)
RUNS: Runs = [
    *((method, PEOPLE[size], (1, SHORT)) for method in ("python", "surface_deform", "compact") for size in LOOSE),
    *(("python", case, (1, SHORT)) for case in LOOSE.values()),
    *(("stalls", PEOPLE[size], (SHORT,)) for size in LOOSE),
    *((method, PEOPLE[USUAL], (1,)) for method in ("started", "cli", "served")),
    *(("compact", case, (SHORT, LONG)) for case in (PEOPLE[LARGE], PEOPLE[HUGE], *CAPTURE.values())),
    ("compact", RIGGED, (LONG,)),
]


def table(results: Results) -> str:
    return markdown(["Measure", "Vertices", "Readings", "Result", "At most", "Goal"], _rows(results))


def _rows(results: Results) -> Iterator[list[str]]:
    def get(name: str, case: Case, run: int = FIRST) -> float:
        value = results.get((name, case, run), NOT_RUN)
        return math.nan if isinstance(value, str) else value

    def further(name: str, case: Case, few: int, many: int) -> float:
        return (get(name, case, many) - get(name, case, few)) / (many - few)

    usual, large, huge = PEOPLE.values()
    for case, most in ((usual, 5.0), (large, 1.0)):
        yield _ratio(
            "Fitting two new meshes, to a Surface Deform bind", case, get("python", case), get("bind", case), most
        )
    press, fit = get("started", usual), get("python", usual)
    yield _goal("First press in the open panel, less the fit", usual, press - fit, 0.2, " s", _both(press, fit))
    for size, most in ((USUAL, 0.2), (LARGE, 0.1)):
        times = further("python", LOOSE[size], 1, SHORT), get("modifier", PEOPLE[size])
        yield _ratio(
            "Each further frame in Python without contacts, to Surface Deform's", LOOSE[size], *times, most, "ms"
        )
    for case, most in ((usual, 0.5), (large, 0.25)):
        times = get("compact", case, SHORT), get("surface_deform", case, SHORT)
        yield _ratio(f"{SHORT} frames in the panel, to baking Surface Deform", case, *times, most)
    base = get("compact", large, SHORT)
    yield _ratio("Ten times the frames, in the panel", large, get("compact", large, LONG), base, 11)
    yield _ratio("Ten times the vertices, in the panel", large, get("compact", huge, SHORT), base, 11)
    for case, output in ((huge, "compact keys"), (RIGGED, "an armature")):
        peak, result = (get(name, case, LONG) / 1e9 for name in ("memory", "result"))
        readings = f"{number(peak)} less {number(result)} GB, in {number(get('compact', case, LONG))} s"
        yield _goal(f"Memory beyond the result, {LONG:,} frames as {output}", case, peak - result, 3, " GB", readings)
    for name, keys in (("compact_stall", "compact keys"), ("per_frame_stall", "a key per frame")):
        for case in (usual, large):
            yield _goal(f"Longest stall in {SHORT} frames, with {keys}", case, get(name, case, SHORT), 0.1, " s")
    times = get("served", usual, 1), get("cli", usual, 1)
    yield _ratio("`dilo transfer` of another pose while a backend runs, to without", usual, *times, 0.2)
    for case in CAPTURE.values():
        each = further("compact", case, SHORT, LONG)
        readings = f"{number(1 / each)} frames a second"
        yield _goal(
            "Each further frame of a skeleton onto an armature, in the panel", case, 1e3 * each, 0.5, " ms", readings
        )


def _both(own: float, other: float, unit: str = "s") -> str:
    return f"{number(UNITS[unit] * own)} and {number(UNITS[unit] * other)} {unit}"


def _ratio(measure: str, case: Case, own: float, other: float, most: float, unit: str = "s") -> list[str]:
    return _goal(measure, case, own / other, most, TIMES, _both(own, other, unit))


def _goal(measure: str, case: Case, value: float, most: float, unit: str, readings: str = "") -> list[str]:
    heads, limit = [measure, f"{case.vertices:,}"], f"{most:.2g}{unit}"
    if math.isnan(value):
        return [*heads, "", "", limit, NOT_RUN]
    return [*heads, readings, f"{number(value)}{unit}", limit, "met" if value <= most else "**missed**"]
