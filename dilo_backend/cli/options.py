"""Options and checks that commands share."""

__lazy_modules__ = ["dilo_backend.data.files", "dilo_backend.data.hints"]

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from blender_addon.shared.output import check_file, check_not_input
from dilo_backend.data.files import check_destination
from dilo_backend.data.hints import Hints, read_joints
from dilo_backend.errors import InputError

ModelChoice = Annotated[
    str, Option(help="'auto', 'none' to match the meshes directly, a shipped model's name, or a model file.")
]
Facing = Annotated[str, Option(help="The axis that the character faces along, such as -y. If not given, it is found.")]
Up = Annotated[str, Option(help="The character's up axis, such as z. If not given, it is found.")]
Joints = Annotated[Path | None, Option(help="A .json from 'dilo rig --preview', with the joints as they should be.")]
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


def hinted(hints: "Hints", facing: str, up: str, joints: Path | None = None) -> "Hints":
    """Return a file's own hints with the options' in their place."""
    return replace(
        hints, facing=facing or hints.facing, up=up or hints.up, joints=read_joints(joints) if joints else {}
    )


def check_output(output: Path | None, *inputs: str | Path | None, suffixes: tuple[str, ...] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would change an input.

    Without `suffixes` it is meshes: an .npz or a new folder.
    """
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
