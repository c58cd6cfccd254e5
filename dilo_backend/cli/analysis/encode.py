__lazy_modules__ = [
    "dilo_backend.registration.coder",
    "dilo_backend.analysis.codes",
    "dilo_backend.analysis.encoded",
    "dilo_backend.analysis.inputs",
    "dilo_backend.model.storage",
]

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dilo_backend.analysis.encoded import write_codes
from dilo_backend.analysis.inputs import encode_path
from dilo_backend.cli.options import ModelOption, Refine, check_output
from dilo_backend.model.storage import load_model
from dilo_backend.registration.coder import Coder


def encode(
    meshes: Annotated[Path, Argument(help="A mesh, a clip, a folder of them, or a data set.")],
    output: Annotated[Path, Option("--output", "-o", help="The .npz to write the codes to.")],
    model: ModelOption = "body",
    refine: Refine = True,
) -> None:
    """Find the deformation code and the shape code of each mesh."""
    check_output(output, meshes, model, suffixes=(".npz",))

    coder = Coder(load_model(model), refine)
    encoded = encode_path(coder, meshes)
    write_codes(output, encoded, coder.model)
    print(f"Wrote the codes of {len(encoded.names)} meshes to {output}")
