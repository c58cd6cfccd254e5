"""The readings as Markdown, by the target's size and by the kind of transfer."""

from collections.abc import Iterable

from scripts.benchmark.speed.subject import FIRST, LARGE, SHORT, USUAL, Case

# By what was measured, the case and the frames: a value, or why there is none.
Results = dict[tuple[str, Case, int], float | str]
# A method, its case, and the numbers of frames after the first pose.
Runs = list[tuple[str, Case, tuple[int, ...]]]
FAILED, NOT_RUN = "failed", "not run"
INTERFACES = {"python": "Python", "cli": "`dilo`", "compact": "Panel", "batch": "`batch.py`"}
METHODS = INTERFACES | {"per_frame": "Panel, key per frame", "surface_deform": "Surface Deform", "sumner": "Sumner"}
SIZES = {f"{size:,}": Case(vertices=size) for size in (USUAL, LARGE)}
CASES = {
    "People": Case(),
    "People without contacts": Case(contacts=False),
    "People onto an armature": Case(armature=True),
    "A skeleton onto an armature": Case("skeleton", armature=True),
    "Animals": Case("animals"),
    "Faces": Case("faces"),
}
SIZE_RUNS: Runs = [(method, case, (1, SHORT)) for method in METHODS for case in SIZES.values()]
CASE_RUNS: Runs = [(method, case, (SHORT,)) for method in INTERFACES for case in CASES.values()]


def by_size(results: Results) -> str:
    rows = [
        [size, label, *(_cell(results, method, case, run) for method in METHODS)]
        for size, case in SIZES.items()
        for run, label in ((FIRST, "First pose"), (1, "Another pose"), (SHORT, f"{SHORT} frames"))
    ]
    return markdown(["Vertices", "Seconds for", *METHODS.values()], rows)


def by_case(results: Results) -> str:
    columns = [("python", FIRST), *((method, SHORT) for method in INTERFACES)]
    rows = [[label, *(_cell(results, method, case, run) for method, run in columns)] for label, case in CASES.items()]
    return markdown([f"Seconds for {SHORT} frames", "The fit", *INTERFACES.values()], rows)


def _cell(results: Results, method: str, case: Case, run: int) -> str:
    value = results.get((method, case, run), NOT_RUN)
    return value if isinstance(value, str) else number(value)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def markdown(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(
        [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *(f"| {' | '.join(row)} |" for row in rows)]
    )
