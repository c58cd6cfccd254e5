__lazy_modules__ = [
    "dilo_backend.analysis.evaluation",
    "dilo_backend.analysis.evaluation.report",
    "dilo_backend.datasets.groups",
    "dilo_backend.model.storage",
]

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blender_addon.shared.formats.versions import write_json
from dilo_backend.analysis.evaluation import evaluate as evaluation
from dilo_backend.analysis.evaluation.report import print_evaluation
from dilo_backend.cli.options import ModelOption, check_output
from dilo_backend.datasets.groups import Groups
from dilo_backend.model.storage import load_model


def evaluate(
    data: Annotated[Path, Argument(help="A data set, laid out as for 'dilo train'.")],
    model: ModelOption = "body",
    output: Annotated[Path | None, Option("--output", "-o", help="A .json file for the figures.")] = None,
    pairs: Annotated[
        list[Path] | None, Option(help="A test list, with lines of 'identity pose truth'. May be repeated.")
    ] = None,
    refine: Annotated[bool, Option(help="Measure refined codes too, and not only the encoders'.")] = True,
    rotate: Annotated[
        bool | None, Option(help="Turn each result onto its truth. If not given: only unaligned meshes.")
    ] = None,
) -> None:
    """Measure transfer error and disentanglement on identities that the model has not seen."""
    check_output(output, data, model, *pairs or [], suffixes=(".json",))

    figures = evaluation.evaluate(load_model(model), Groups(data), pairs or [], refine, rotate)
    print_evaluation(figures)
    if output:
        write_json(output, asdict(figures))
