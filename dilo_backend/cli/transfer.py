import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blender_addon.shared.wire import DEFAULT_SOFTNESS
from dilo_backend.cli.options import ModelChoice, Softness, Strength, check_output
from dilo_backend.errors import InputError


def transfer(
    source: Annotated[Path, Argument(help="The animation: an .npz, a folder of numbered meshes, or a mesh file.")],
    target: Annotated[Path, Argument(help="The mesh to animate: an .npz or a mesh file.")],
    output: Annotated[Path, Option("--output", "-o", help="An .npz, or a new folder for one OBJ per frame.")],
    model: ModelChoice = "auto",
    landmark: Annotated[
        list[str] | None,
        Option(metavar="S:T", help="A source and a target vertex that match, numbered from 0. May be repeated."),
    ] = None,
    strength: Strength = 1.0,
    softness: Softness = DEFAULT_SOFTNESS,
) -> None:
    """Make TARGET move as SOURCE does."""
    import numpy as np

    from dilo_backend.data.files import read_clip, read_mesh, write_clip

    check_output(output, source, target, model)
    clip, mesh = read_clip(source), read_mesh(target)
    if landmark:
        on_source, on_target = zip(*map(_vertex_pair, landmark), strict=True)
        clip, mesh = replace(clip, landmarks=np.array(on_source)), replace(mesh, landmarks=np.array(on_target))

    from dilo_backend.transfer import pipeline

    result = pipeline.transfer(clip, mesh, model, pipeline.Options(strength=strength, softness=softness))
    write_clip(output, result.vertices, result.faces)
    print(f"Wrote {len(result.root)} frames to {output} ({result.report})")


def _vertex_pair(text: str) -> tuple[int, int]:
    if not (numbers := re.fullmatch(r"(\d+):(\d+)", text)):
        raise InputError(f"--landmark needs two vertex numbers such as 120:87, not '{text}'")
    return int(numbers[1]), int(numbers[2])
