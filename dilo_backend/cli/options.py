"""The options that the commands for transfers share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dilo_backend.errors import InputError

ModelChoice = Annotated[
    str, Option(help="'auto', 'none' to match the meshes directly, a shipped model's name, or a model file.")
]
Strength = Annotated[float, Option(help="A factor on the deformation.")]
Softness = Annotated[float, Option(min=0, max=1, help="How far a 'mask' array fades in from its edge.")]


def check_not_input(output: Path, inputs: list[Path]) -> None:
    if output.resolve() in [each.resolve() for each in inputs]:
        raise InputError(f"{output} is one of the inputs; choose another output")
