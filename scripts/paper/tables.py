"""Tables 1 to 3 on the three stand-ins, as Markdown. About an hour on one core, and it can be stopped and rerun.

python -m scripts.paper.tables FOLDER [--minutes M] [--poses N] [--set NAME ...]
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from dilo_backend.analysis.evaluation.evaluate import COPY, ENCODERS, KEEP, REFINED, RESIDUAL
from scripts.paper.runs import BASELINES, DEFAULT, METHODS, REFINED_METHODS, Experiment

SETS = {"smpl-npt": "Bodies", "smal": "Animals", "coma": "Faces"}
TITLES = dict(zip(METHODS, ("Default", "Paper", "Paper, no latent optimisation", "Paper, no AdaIN"), strict=True))


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def cost_table(experiments: list[Experiment]) -> str:
    def cell(experiment: Experiment, method: str) -> str:
        stages = experiment.results(method)["stages"]
        return " + ".join(f"{stage['epochs']:.1f} ({stage['seconds'] / stage['epochs']:.2g} s)" for stage in stages)

    headings = ["Model", *(SETS[each.name] for each in experiments)]
    return markdown(headings, ([TITLES[method], *(cell(each, method) for each in experiments)] for method in METHODS))


def transfer_table(experiments: list[Experiment]) -> str:
    rows = [(BASELINES, COPY), (BASELINES, KEEP)]
    for method in METHODS:
        rows += [(method, way) for way in ((ENCODERS, REFINED, RESIDUAL) if method in REFINED_METHODS else [ENCODERS])]
    return _figures(experiments, "transfer", rows, ("pmd", "cd"), lambda value: f"{1000 * value:#.3g}".rstrip("."))


def disentanglement_table(experiments: list[Experiment]) -> str:
    rows = [(DEFAULT, REFINED), *((method, ENCODERS) for method in METHODS)]
    keys = "from_deformation_code", "from_shape_code", "d_score"
    return _figures(experiments, "disentanglement", rows, keys, "{:.3f}".format)


def _figures(
    experiments: list[Experiment],
    section: str,
    rows: list[tuple[str, str]],
    keys: Sequence[str],
    written: Callable[[float], str],
) -> str:
    """A row for each model and way to use it, and a column for each set's seen and unseen deformations."""
    columns = [
        (experiment, kind)
        for experiment in experiments
        for kind in sorted({row["deformations"] for row in experiment.results(DEFAULT)[section]})
    ]

    def cells(method: str, way: str) -> Iterator[str]:
        for experiment, kind in columns:
            found = {(row["deformations"], row["method"]): row for row in experiment.results(method)[section]}
            yield " / ".join(written(found[kind, way][key]) for key in keys)

    headings = ["Model", "Method", *(f"{SETS[experiment.name]}, {kind}" for experiment, kind in columns)]
    return markdown(headings, ([TITLES.get(method, "None"), way, *cells(method, way)] for method, way in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where data (3.2 GB), models and results go")
    parser.add_argument("--minutes", type=float, default=0, help="training time for each model, for a trial")
    parser.add_argument("--poses", type=int, help="fewer poses than the paper's, for a trial")
    parser.add_argument("--set", action="append", choices=SETS, help="only this set; may be repeated")
    options = parser.parse_args()
    experiments = [Experiment(options.folder, name, options.minutes, options.poses) for name in options.set or SETS]
    print(f"Table 1: epochs of each stage, and seconds for one\n\n{cost_table(experiments)}\n")
    print(f"Table 2: PMD / CD, in 0.001 square metres\n\n{transfer_table(experiments)}\n")
    print(f"Table 3: E(Def|z) / E(Def|s) / D-score\n\n{disentanglement_table(experiments)}")


if __name__ == "__main__":
    main()
