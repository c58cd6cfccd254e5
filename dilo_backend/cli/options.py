"""Options and checks that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from blender_addon.shared.output import check_file, check_not_input
from dilo_backend.errors import InputError

ModelChoice = Annotated[
    str, Option(help="'auto', 'none' to match the meshes directly, a shipped model's name, or a model file.")
]
Strength = Annotated[float, Option(help="A factor on the deformation.")]
Softness = Annotated[float, Option(min=0, max=1, help="How far a 'mask' array fades in from its edge.")]
MESHES = "A mesh, a clip, a folder of them, a data set, or codes from 'dilo encode'."
ModelOption = Annotated[str, Option(help="A model file, or a shipped model's name.")]
MeshOutput = Annotated[Path, Option("--output", "-o", help="An .npz, or a new folder for one OBJ per mesh.")]
Refine = Annotated[bool, Option(help="Optimise the encoders' codes until they fit the mesh, as a transfer does.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]


class Vary(StrEnum):
    DEFORMATION = "deformation"
    SHAPE = "shape"
    BOTH = "both"


def check_output(output: Path | None, *inputs: str | Path | None, suffixes: tuple[str, ...] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would change an input.

    Without `suffixes` it is meshes: an .npz or a new folder.
    """
    from dilo_backend.data.files import check_destination

    if output is None:
        return
    place, sources = output.resolve(), [Path(each).resolve() for each in inputs if each]
    check_not_input(output, sources)
    if (not suffixes or ".npz" in suffixes) and any(source in place.parents for source in sources):
        raise InputError(f"{output} would lie among the meshes that are read; choose another output")
    if not suffixes:
        check_destination(output)
    elif output.suffix.lower() not in suffixes:
        raise InputError(f"{output} must end in {' or '.join(suffixes)}")
    else:
        check_file(output)
