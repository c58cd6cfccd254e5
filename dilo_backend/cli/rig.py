__lazy_modules__ = [
    "dilo_backend.analysis.joints",
    "dilo_backend.data.files",
    "dilo_backend.data.formats.npz",
    "dilo_backend.data.hints",
    "dilo_backend.transfer.rig_only",
]

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dilo_backend.analysis.joints import draw_joints
from dilo_backend.cli.options import Facing, Joints, ModelChoice, Up, check_output, hinted
from dilo_backend.data.files import read_mesh
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.data.hints import write_joints
from dilo_backend.errors import InputError
from dilo_backend.transfer.rig_only import rig as rig_mesh


def rig(
    mesh: Annotated[Path, Argument(help="A character in any pose: an .npz or a mesh file.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="An .npz for the mesh, its skeleton and its weights.")
    ] = None,
    model: ModelChoice = "auto",
    t_pose: Annotated[bool, Option("--t-pose", help="Bring the mesh into its skeleton's reference pose.")] = False,
    preview: Annotated[
        Path | None, Option(help="A .png of the joints, even doubtful ones. A .json beside it has them for --joints.")
    ] = None,
    facing: Facing = "",
    up: Up = "",
    joints: Joints = None,
) -> None:
    """Give MESH a skeleton and skin weights."""
    if not (output or preview):
        raise InputError("Name an --output, a --preview, or both")
    check_output(output, mesh, model, joints, suffixes=(".npz",))
    check_output(preview, mesh, model, suffixes=(".png",))
    if preview and (listed := preview.with_suffix(".json")).exists() and not (joints and listed.samefile(joints)):
        raise InputError(f"{listed} exists, and may hold corrected joints; give it as --joints, or remove it")
    still = read_mesh(mesh)
    still = replace(still, hints=hinted(still.hints, facing, up, joints))
    if preview:
        draft = rig_mesh(still, model, draft=True)
        draw_joints(preview, still, draft.armature)
        write_joints(listed, dict(zip(draft.armature.names, draft.armature.joints, strict=True)))
        print(f"Wrote {preview} and {listed} (model '{draft.model}', confidence {draft.confidence:.0%})")
    if output:
        rigged = rig_mesh(still, model, t_pose)
        write_npz(output, vertices=rigged.vertices, faces=still.faces, **rigged.armature.arrays)
        print(f"Wrote {len(rigged.armature.names)} bones to {output} (model '{rigged.model}')")
