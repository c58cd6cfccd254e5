__lazy_modules__ = [
    "dilo_backend.analysis",
    "dilo_backend.analysis.inputs",
    "dilo_backend.data.files",
    "dilo_backend.model.storage",
]

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dilo_backend.analysis import codes as coding
from dilo_backend.analysis.inputs import encode_path, onto
from dilo_backend.cli.options import MeshOutput, ModelOption, check_output
from dilo_backend.data.files import write_clip
from dilo_backend.model.storage import load_model


def decode(
    codes: Annotated[Path, Argument(help="Codes from 'dilo encode', or meshes to encode first.")],
    output: MeshOutput,
    model: ModelOption = "body",
    shape_from: Annotated[
        Path | None, Option(help="One mesh, or its codes, whose shape all results take: the paper's transfer.")
    ] = None,
) -> None:
    """Generate meshes from codes."""
    check_output(output, codes, model, shape_from)

    coder = coding.Coder(load_model(model), refine=True)
    fits = encode_path(coder, codes).fits
    meshes = onto(coder, fits, shape_from) if shape_from else coding.decode(coder.model, fits)
    write_clip(output, meshes.numpy(), coder.model.detail.faces)
    print(f"Wrote {len(fits.scale)} meshes to {output}")
