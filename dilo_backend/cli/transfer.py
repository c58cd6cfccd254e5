from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dilo_backend.errors import InputError


def transfer(
    source: Annotated[Path, Argument(help="The animation: an .npz, a folder of numbered meshes, or a mesh file.")],
    target: Annotated[Path, Argument(help="The mesh to animate: an .npz or a mesh file.")],
    output: Annotated[Path, Option("--output", "-o", help="An .npz, or a new folder for one OBJ per frame.")],
    model: Annotated[str, Option(help="A shipped model's name, or a model file.")] = "body",
) -> None:
    """Make TARGET move as SOURCE does."""
    from dilo_backend.data.files import check_destination, read_clip, read_mesh, write_clip

    if output.resolve() in (source.resolve(), target.resolve()):
        raise InputError(f"{output} is one of the inputs; choose another output")
    check_destination(output)
    clip, mesh = read_clip(source), read_mesh(target)

    from dilo_backend.transfer import pipeline

    result = pipeline.transfer(clip, mesh, model)
    write_clip(output, result.vertices, result.faces)
    print(f"Wrote {len(result.root)} frames to {output} ({result.report})")
