__lazy_modules__ = [
    "dilo_backend.registration.coder",
    "dilo_backend.analysis.codes",
    "dilo_backend.analysis.embed",
    "dilo_backend.analysis.inputs",
    "dilo_backend.model.storage",
]

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dilo_backend.analysis.embed import write_embeddings
from dilo_backend.analysis.inputs import encode_path
from dilo_backend.cli.options import MESHES, ModelOption, Refine, Seed, check_output
from dilo_backend.model.storage import load_model
from dilo_backend.registration.coder import Coder


class Colour(StrEnum):
    IDENTITY = "identity"
    DEFORMATION = "deformation"


def embed(
    meshes: Annotated[Path, Argument(help=MESHES)],
    output: Annotated[Path, Option("--output", "-o", help="The picture to write: .png, .svg or .pdf.")],
    model: ModelOption = "body",
    colour: Annotated[Colour, Option(help="What the colours show.")] = Colour.IDENTITY,
    limit: Annotated[int, Option(min=5, help="The most meshes to take from a data set.")] = 2000,
    refine: Refine = True,
    seed: Seed = 0,
) -> None:
    """Plot the shape codes and the deformation codes with UMAP."""
    check_output(output, meshes, model, suffixes=(".png", ".svg", ".pdf"))

    encoded = encode_path(Coder(load_model(model), refine), meshes, limit)
    write_embeddings(output, encoded, encoded.identities if colour == Colour.IDENTITY else encoded.names, seed)
    print(f"Wrote a plot of {len(encoded.names)} meshes to {output}")
