__lazy_modules__ = ["dilo_backend.data.keys", "dilo_backend.transfer.key_sets", "dilo_backend.transfer.pipeline"]

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blender_addon.shared.clash import Clash
from blender_addon.shared.output import new_folder
from blender_addon.shared.wire import DEFAULT_SOFTNESS, FACE_MODEL
from dilo_backend.cli.options import ModelChoice, Softness, Strength, check_output
from dilo_backend.data.keys import read_keys, write_keys
from dilo_backend.errors import InputError
from dilo_backend.transfer.key_sets import Keyed, add_expressions, transfer_keys
from dilo_backend.transfer.pipeline import Options

Targets = Annotated[list[Path], Argument(help="Mesh files, or sets of keys to add to.")]
Output = Annotated[
    Path,
    Option("--output", "-o", help="An .npz, or a new folder for an OBJ per key. For several targets, a new folder."),
]
Names = Annotated[list[str] | None, Option(metavar="NAME", help="Only this key. May be repeated.")]
OnClash = Annotated[Clash, Option(help="What to do with a key whose name the target has.")]


def keys(
    source: Annotated[
        Path, Argument(help="An .npz with 'rest' and 'names', or a folder of meshes with a neutral one.")
    ],
    targets: Targets,
    output: Output,
    key: Names = None,
    clash: OnClash = Clash.SKIP,
    model: ModelChoice = "auto",
    strength: Strength = 1.0,
    softness: Softness = DEFAULT_SOFTNESS,
) -> None:
    """Give each of TARGETS the shape keys of SOURCE."""

    _check(output, targets, source, model)
    source_keys, target_keys = read_keys(source), [read_keys(each) for each in targets]
    source_keys = source_keys.only(key) if key else source_keys

    options = Options(strength=strength, softness=softness)
    _write(output, targets, transfer_keys(source_keys, target_keys, model, clash, options))


def expressions(
    targets: Targets,
    output: Output,
    key: Names = None,
    clash: OnClash = Clash.SKIP,
    model: Annotated[str, Option(help="A face model's name or file.")] = FACE_MODEL,
    strength: Strength = 1.0,
    softness: Softness = DEFAULT_SOFTNESS,
) -> None:
    """Give each head in TARGETS the 52 ARKit shape keys."""

    _check(output, targets, model)
    target_keys = [read_keys(each) for each in targets]

    options = Options(strength=strength, softness=softness)
    _write(output, targets, add_expressions(target_keys, model, clash, options, key))


def _check(output: Path, targets: list[Path], *others: Path | str) -> None:
    check_output(output, *targets, *others)
    if len(targets) > 1 and output.suffix.lower() == ".npz":
        raise InputError(f"{output} can hold one target only; name a new folder")
    if len({_file_name(each).lower() for each in targets}) < len(targets):
        raise InputError("Each result is named after its target, so the targets need different names")


def _write(output: Path, targets: list[Path], results: list[Keyed]) -> None:

    if len(results) == 1:
        write_keys(output, results[0])
    else:
        with new_folder(output) as draft:
            for target, result in zip(targets, results, strict=True):
                write_keys(draft / _file_name(target), result)
    print(*(result.summary for result in results), f"Wrote {output}", sep="\n")


def _file_name(target: Path) -> str:
    return f"{target.resolve().stem}.npz"
