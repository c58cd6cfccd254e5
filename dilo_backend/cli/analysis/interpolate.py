__lazy_modules__ = [
    "dilo_backend.registration.coder",
    "dilo_backend.analysis.codes",
    "dilo_backend.analysis.inputs",
    "dilo_backend.analysis.vary",
    "dilo_backend.model.storage",
]

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dilo_backend.analysis.codes import write_decoded
from dilo_backend.analysis.inputs import encode_one
from dilo_backend.analysis.vary import interpolated, varying
from dilo_backend.cli.options import MeshOutput, ModelOption, Vary, check_output
from dilo_backend.model.storage import load_model
from dilo_backend.registration.coder import Coder


def interpolate(
    first: Annotated[Path, Argument(help="The mesh to start from, or its codes.")],
    second: Annotated[Path, Argument(help="The mesh to go to, or its codes.")],
    output: MeshOutput,
    model: ModelOption = "body",
    vary: Annotated[Vary, Option(help="Which code goes over; the other stays the first mesh's.")] = Vary.BOTH,
    steps: Annotated[int, Option(min=2, help="How many meshes, with both ends.")] = 10,
) -> None:
    """Generate the meshes between two."""
    check_output(output, first, second, model)

    coder = Coder(load_model(model), refine=True)
    start, end = encode_one(coder, first), encode_one(coder, second)
    write_decoded(output, coder.model, varying(vary, interpolated(start, end, steps), start))
    print(f"Wrote {steps} meshes to {output}")
