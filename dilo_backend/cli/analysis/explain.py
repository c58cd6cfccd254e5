__lazy_modules__ = ["dilo_backend.analysis", "dilo_backend.data.files", "dilo_backend.model.storage"]

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blender_addon.shared.output import check_new_folder
from dilo_backend.analysis import explain as lime
from dilo_backend.cli.options import ModelOption, Seed
from dilo_backend.data.files import read_mesh
from dilo_backend.model.storage import load_model


def explain(
    mesh: Annotated[Path, Argument(help="A mesh file.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder for the coloured meshes and the picture.")],
    model: ModelOption = "body",
    regions: Annotated[int, Option(min=2, help="How many regions to split the mesh into.")] = 24,
    samples: Annotated[int, Option(min=4, help="How many random removals to try.")] = 1000,
    seed: Seed = 0,
) -> None:
    """Show which regions of a mesh each encoder relies on (LIME3D)."""

    check_new_folder(output)
    surface = read_mesh(mesh)

    lime.write_explanation(output, lime.explain(load_model(model), surface, regions, samples, seed))
    print(f"Wrote deformation.ply, shape.ply, explanation.png and importance.json to {output}")
