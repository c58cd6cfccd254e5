__lazy_modules__ = [
    "dilo_backend.registration.coder",
    "dilo_backend.analysis.codes",
    "dilo_backend.analysis.inputs",
    "dilo_backend.analysis.vary",
    "dilo_backend.model.storage",
]

from pathlib import Path
from typing import Annotated

from typer import Option

from dilo_backend.analysis.codes import write_decoded
from dilo_backend.analysis.inputs import encode_one
from dilo_backend.analysis.vary import sampled, typical, varying
from dilo_backend.cli.options import MeshOutput, ModelOption, Seed, Vary, check_output
from dilo_backend.model.storage import load_model
from dilo_backend.registration.coder import Coder


def sample(
    output: MeshOutput,
    model: ModelOption = "body",
    vary: Annotated[Vary, Option(help="Which code to draw.")] = Vary.BOTH,
    like: Annotated[Path | None, Option(help="A mesh that gives the other code, the size and the place.")] = None,
    count: Annotated[int, Option(min=1, help="How many meshes.")] = 8,
    seed: Seed = 0,
) -> None:
    """Generate meshes from random codes."""
    check_output(output, model, like)

    loaded = load_model(model)
    base = encode_one(Coder(loaded, refine=True), like) if like else typical(loaded)
    write_decoded(output, loaded, varying(vary, sampled(loaded, base, count, seed), base))
    print(f"Wrote {count} meshes to {output}")
