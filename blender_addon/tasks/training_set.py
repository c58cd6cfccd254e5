"""Write characters' poses as a data set for `dilo train`: a folder for each, with a file for each action."""

from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

import numpy as np

from ..scene.read.source import Source
from ..scene.request import Character, Take
from ..shared.errors import TransferError
from ..shared.output import new_folder
from .job import Progress, Steps, showing

# Of the .npz clips that docs/transfer.md describes.
FORMAT_VERSION = 1


def export_training_set(takes: dict[Character, list[Take]], folder: Path) -> Steps[None]:
    """Add a folder for each character to `folder`. All of them appear whole, or none does."""
    first: tuple[str, int, np.ndarray] | None = None
    with ExitStack() as outputs:
        drafts = {each: outputs.enter_context(new_folder(folder / _file_name(each.name))) for each in takes}
        for character, take in ((character, take) for character, own in takes.items() for take in own):
            source, name = Source(character, [take]), take.action or "animation"
            progress = Progress(f"Reading '{name}' of '{character.name}'")
            with closing(source):
                faces = (yield from showing(source.survey(None), progress)).shape.faces
                vertices = yield from showing(source.read(slice(None)), progress)
            first = first or (character.name, vertices.shape[1], faces)
            if vertices.shape[1] != first[1] or not np.array_equal(faces, first[2]):
                raise TransferError(
                    f"'{character.name}' does not have the vertices and faces of '{first[0]}', as training needs"
                )
            path = drafts[character] / f"{_file_name(name)}.npz"
            np.savez(path, format_version=FORMAT_VERSION, vertices=vertices, faces=faces)
    count = sum(len(take.frames) for own in takes.values() for take in own)
    yield Progress(f"Wrote {count} poses of {len(takes)} characters to {folder}", 1.0)


def _file_name(name: str) -> str:
    """Return a file name that differs for different names, and is neither a path nor hidden."""
    return "".join(each if each.isalnum() else quote(each, safe=" ").replace(".", "%2E") for each in name)
