__lazy_modules__ = [
    "numpy",
    "dilo_backend.cli.running",
    "dilo_backend.data.files",
    "dilo_backend.data.formats.npz",
    "dilo_backend.transfer.outputs",
    "dilo_backend.transfer.pipeline",
]

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from blender_addon.shared.wire import DEFAULT_SOFTNESS
from dilo_backend.cli.options import Facing, Joints, ModelChoice, Softness, Strength, Up, check_output, hinted
from dilo_backend.cli.running import by_running_backend
from dilo_backend.data.files import read_clip, read_mesh, write_clip
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.errors import InputError
from dilo_backend.transfer.outputs import output_arrays
from dilo_backend.transfer.pipeline import Options
from dilo_backend.transfer.pipeline import transfer as transfer_clip


def transfer(
    source: Annotated[
        Path, Argument(help="The animation: an .npz, a .bvh, a folder of numbered meshes, or a mesh file.")
    ],
    target: Annotated[Path, Argument(help="The mesh to animate: an .npz or a mesh file.")],
    output: Annotated[Path, Option("--output", "-o", help="An .npz, or a new folder for one OBJ per frame.")],
    model: ModelChoice = "auto",
    armature: Annotated[
        bool, Option("--armature", help="Add a skeleton, its weights and its poses to the .npz.")
    ] = False,
    own_armature: Annotated[
        bool, Option("--own-armature", help="Add the motion of a rigged glTF target's own bones to the .npz.")
    ] = False,
    action: Annotated[str | None, Option(help="The animation to take from a glTF source that has several.")] = None,
    contacts: Annotated[bool, Option(help="Correct contacts, such as planted feet.")] = True,
    facing: Facing = "",
    up: Up = "",
    joints: Joints = None,
    source_facing: Annotated[str, Option(help="As --facing, for the source.")] = "",
    source_up: Annotated[str, Option(help="As --up, for the source.")] = "",
    landmark: Annotated[
        list[str] | None,
        Option(metavar="S:T", help="A source and a target vertex that match, numbered from 0. May be repeated."),
    ] = None,
    strength: Strength = 1.0,
    softness: Softness = DEFAULT_SOFTNESS,
) -> None:
    """Make TARGET move as SOURCE does."""
    if armature and own_armature:
        raise InputError("Choose either --armature or --own-armature")
    check_output(output, source, target, model, joints, suffixes=(".npz",) if armature or own_armature else ())
    clip, mesh = read_clip(source, action), read_mesh(target)
    clip = replace(clip, hints=hinted(clip.hints, source_facing, source_up))
    mesh = replace(mesh, hints=hinted(mesh.hints, facing, up, joints))
    if landmark:
        on_source, on_target = zip(*map(_vertex_pair, landmark), strict=True)
        clip, mesh = replace(clip, landmarks=np.array(on_source)), replace(mesh, landmarks=np.array(on_target))

    view = "armature" if armature else "own" if own_armature else "vertices"
    options: dict[str, Any] = {"strength": strength, "softness": softness, "contacts": contacts}
    if found := by_running_backend(clip, mesh, model, view, options):
        arrays, summary = found
    else:
        result = transfer_clip(clip, mesh, model, Options(**options))
        arrays, summary = output_arrays(result, view), str(result.report)
    if view == "vertices":
        write_clip(output, arrays["vertices"], mesh.faces)
    else:
        write_npz(output, faces=mesh.faces, times=clip.times, **arrays)
    print(f"Wrote {len(clip.vertices)} frames to {output} ({summary})")


def _vertex_pair(text: str) -> tuple[int, int]:
    if not (numbers := re.fullmatch(r"(\d+):(\d+)", text)):
        raise InputError(f"--landmark needs two vertex numbers such as 120:87, not '{text}'")
    return int(numbers[1]), int(numbers[2])
