"""The models that a backend offers. Whoever starts it names files; its clients name only models."""

import hashlib
import logging
from pathlib import Path

from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model
from dilo_backend.model.storage import load_model, shipped_models


def model_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"The folder of models {folder} does not exist")
    return [path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".safetensors"]


def digest(model: Model) -> str:
    """Return the SHA-256 of a model's weights and meshes, by which a client tells that it has been replaced."""
    weights = (tensor.cpu().numpy() for tensor in model.state_dict().values())
    found = hashlib.sha256()
    for array in (*weights, model.template.vertices, model.template.faces, *vars(model.detail).values()):
        found.update(array.tobytes())
    return found.hexdigest()


def offered_models(files: list[Path], folder: Path | None) -> tuple[list[Model], list[Model]]:
    """Return the shipped models, and the user's: the folder's and then those in `files`."""
    models = []
    for path in model_files(folder) if folder else []:
        try:
            models.append(load_model(path))
        except InputError as problem:  # Other programs keep their models in this format too.
            logging.warning("Left out: %s", problem)
    return list(map(load_model, shipped_models().values())), [*models, *map(load_model, files)]
