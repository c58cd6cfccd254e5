from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dilo_backend.errors import InputError
from dilo_backend.model.architecture import Architecture
from dilo_backend.training.config import TrainingConfig

DEFAULT = TrainingConfig()


def train(
    data: Annotated[Path, Argument(help="A folder with a sub-folder of meshes per identity, all of one topology.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write (.safetensors).")],
    epochs: Annotated[int, Option(min=1, help="Epochs of stage 1: codes and generator.")] = DEFAULT.epochs,
    encoder_epochs: Annotated[int, Option(min=1, help="Epochs of stage 2: encoders.")] = DEFAULT.encoder_epochs,
    vertices: Annotated[int, Option(min=64, help="Vertices of the model's template.")] = DEFAULT.size.vertices,
    seed: Annotated[int, Option(min=0)] = DEFAULT.seed,
) -> None:
    """Train a DiLO model on the meshes in DATA."""
    from dilo_backend.data.groups import Groups
    from dilo_backend.data.output import replacing
    from dilo_backend.model.storage import save_model
    from dilo_backend.training import train as training

    if output.is_dir():
        raise InputError(f"{output} is a folder; name the model's file, such as {output / 'model.safetensors'}")
    groups = Groups(data)
    config = TrainingConfig(Architecture(vertices=vertices), seed, epochs, encoder_epochs)
    # Entered first, so that a place that cannot be written fails before the training and not after.
    with replacing(output) as draft:
        save_model(training.train(groups, config), draft)
    print(f"Wrote {output}")
