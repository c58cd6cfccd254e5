from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dilo_backend.errors import InputError
from dilo_backend.training.config import PRESETS


def train(
    data: Annotated[Path, Argument(help="A folder with a sub-folder of meshes per identity, all of one topology.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write (.safetensors).")],
    preset: Annotated[str, Option(help="'body' for what has limbs, or 'face'. It sets the defaults below.")] = "body",
    epochs: Annotated[int | None, Option(min=1, help="Epochs of stage 1: codes and generator.")] = None,
    encoder_epochs: Annotated[int | None, Option(min=1, help="Epochs of stage 2: encoders.")] = None,
    vertices: Annotated[int | None, Option(min=64, help="Vertices of the model's template.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Train a DiLO model on the meshes in DATA."""
    from dilo_backend.data.groups import Groups
    from dilo_backend.data.output import replacing
    from dilo_backend.model.storage import save_model
    from dilo_backend.training import train as training

    if output.is_dir():
        raise InputError(f"{output} is a folder; name the model's file, such as {output / 'model.safetensors'}")
    if preset not in PRESETS:
        raise InputError(f"There is no preset '{preset}'; there are: {', '.join(PRESETS)}")
    groups, usual = Groups(data), PRESETS[preset]
    config = replace(
        usual,
        size=replace(usual.size, vertices=vertices or usual.size.vertices),
        seed=seed,
        epochs=epochs or usual.epochs,
        encoder_epochs=encoder_epochs or usual.encoder_epochs,
    )
    # Entered first, so that a place that cannot be written fails before the training and not after.
    with replacing(output) as draft:
        save_model(training.train(groups, config), draft)
    print(f"Wrote {output}")
