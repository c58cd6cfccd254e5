__lazy_modules__ = [
    "dilo_backend.registration.coder",
    "dilo_backend.analysis.classify",
    "dilo_backend.analysis.codes",
    "dilo_backend.analysis.inputs",
    "dilo_backend.model.storage",
]

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blender_addon.shared.formats.versions import write_json
from dilo_backend.analysis.classify import MAX_EXAMPLES, classes_of, label
from dilo_backend.analysis.inputs import encode_path
from dilo_backend.cli.options import MESHES, ModelOption, Refine, check_output
from dilo_backend.model.storage import load_model
from dilo_backend.registration.coder import Coder


def classify(
    examples: Annotated[Path, Argument(help=f"Meshes named after their deformation, to learn from. {MESHES}")],
    meshes: Annotated[Path, Argument(help=f"What to label. {MESHES}")],
    model: ModelOption = "body",
    output: Annotated[Path | None, Option("--output", "-o", help="A .json file for the labels.")] = None,
    refine: Refine = True,
) -> None:
    """Label the deformation of each mesh, by a linear classifier on its deformation code."""
    check_output(output, examples, meshes, model, suffixes=(".json",))

    coder = Coder(load_model(model), refine)
    queries = encode_path(coder, meshes)
    labelled = encode_path(coder, examples, MAX_EXAMPLES)
    labels = label(labelled, queries, str(examples))
    rows = list(zip(queries.identities.tolist(), queries.names.tolist(), labels.tolist(), strict=True))
    if output:
        write_json(output, {"meshes": [dict(zip(("identity", "name", "label"), row, strict=True)) for row in rows]})
        print(f"Wrote {len(rows)} labels to {output}")
    else:
        print(*(f"{identity}/{name}\t{found}" for identity, name, found in rows), sep="\n")
    known = set(classes_of(labelled.names)) - {""}
    if right := [name == found for name, found in zip(classes_of(queries.names), labels, strict=True) if name in known]:
        print(f"Of the meshes named like an example, {sum(right)} of {len(right)} got that name", file=sys.stderr)
