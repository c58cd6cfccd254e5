from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dilo_backend.errors import InputError
from dilo_backend.training.config import PRESETS


def train(
    data: Annotated[
        Path, Argument(help="A sub-folder of meshes per identity, all of one topology; or SMPL-NPT, SMAL or COMA.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write (.safetensors).")],
    preset: Annotated[
        str | None, Option(help=f"One of {', '.join(PRESETS)}. If not given: body, or face for COMA.")
    ] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings. Options override it.")] = None,
    epochs: Annotated[int | None, Option(help="Epochs of each stage.")] = None,
    encoder_epochs: Annotated[int | None, Option(help="Epochs of stage 2, if they are to differ.")] = None,
    minutes: Annotated[float | None, Option(help="Train for this long, instead of a number of epochs.")] = None,
    binding_minutes: Annotated[
        float | None, Option(help="For a set of rigged characters: how long its binding network trains.")
    ] = None,
    vertices: Annotated[int | None, Option(help="The most vertices in the model's template.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same model.")] = None,
    up: Annotated[str | None, Option(help="The meshes' up axis, such as y or z. If not given, it is found.")] = None,
    validation: Annotated[float | None, Option(help="The share of identities to hold out; 0.1 if not given.")] = None,
    hold_out: Annotated[list[str] | None, Option(help="An identity to hold out instead. May be repeated.")] = None,
    no_latent_optimisation: Annotated[bool, Option("--no-latent-optimisation", help="The paper's ablation.")] = False,
    no_adain: Annotated[bool, Option("--no-adain", help="The paper's other ablation.")] = False,
    face_finder: Annotated[
        bool, Option("--face-finder", help="Teach the face model at --output to find stylised faces, from its heads.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with a run that was stopped.")] = False,
) -> None:
    """Train a DiLO model on the meshes in DATA. Start it with torchrun to use several GPUs or machines."""
    from dilo_backend.training.settings import parse_settings

    counted = epochs is not None or encoder_epochs is not None
    if counted and minutes:
        raise InputError("--minutes takes the place of epochs; give one or the other")
    settings = parse_settings(config.read_bytes(), config) if config else {}
    settings |= _given(
        preset=preset,
        epochs=epochs,
        encoder_epochs=epochs if encoder_epochs is None else encoder_epochs,
        minutes=0.0 if counted else minutes,
        seed=seed,
        up=up and up.lower().removeprefix("+"),
        validation=validation,
        hold_out=hold_out or None,
        latent_optimisation=False if no_latent_optimisation else None,
    )
    if binding := _given(minutes=binding_minutes):
        settings["binding"] = settings.get("binding", {}) | binding
    if size := _given(vertices=vertices, adain=False if no_adain else None):
        settings["size"] = settings.get("size", {}) | size

    if face_finder:
        from dilo_backend.training.face_finder import add_face_finder

        add_face_finder(data, output, settings, resume)
        print(f"Added a face finder to {output}")
        return

    from dilo_backend.training.job import train_to_file
    from dilo_backend.training.records.run import Run
    from dilo_backend.training.team import joined

    with joined() as team:
        trained = train_to_file(data, output, settings, resume, team)
    if team.leads:
        outcome = f"Wrote {output}" if trained else f"Already finished: {output}"
        print(f"{outcome}; its settings and loss curves are in {Run(output).folder}")


def _given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}
