"""A set of rigged characters on disk: one archive, which holds their skeleton too."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from dilo_backend.data.formats.npz import read_arrays, write_npz
from dilo_backend.datasets.layout import RIGS
from dilo_backend.errors import reading
from dilo_backend.geometry.bones.skinning import strongest
from dilo_backend.model.rigged.canonical import Character
from dilo_backend.model.rigged.skeleton import Skeleton

INFLUENCES = 4


@dataclass(frozen=True, eq=False)
class RiggedSet:
    """Characters by name, and `others`: meshes of other kinds, which the network learns to turn down."""

    skeleton: Skeleton
    characters: dict[str, Character]
    others: dict[str, Character]

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps(asdict(self.skeleton)).encode())
        for character in (*self.characters.values(), *self.others.values()):
            digest.update(character.vertices.tobytes())
        return digest.hexdigest()


def pack_of(name: str) -> str:
    """Return the pack that a character belongs to: its name up to the first hyphen."""
    return name.split("-")[0]


def write_rigged(folder: Path, rigged: RiggedSet) -> None:
    arrays: dict[str, np.ndarray] = {}
    for number, character in enumerate((*rigged.characters.values(), *rigged.others.values())):
        bones, weights = strongest(character.weights, INFLUENCES)
        fields: dict[str, np.ndarray] = vars(character) | {
            "weights": weights.astype(np.float16),
            "bones": bones.astype(np.uint8),
        }
        arrays |= {f"{number}.{key}": values for key, values in fields.items()}
    header = {"skeleton": asdict(rigged.skeleton), "characters": [*rigged.characters], "others": [*rigged.others]}
    write_npz(folder / RIGS, header=json.dumps(header), **arrays)


def read_rigged(folder: Path) -> RiggedSet:
    arrays = read_arrays(path := folder / RIGS)
    with reading(path, "a set of rigged characters"):
        header = json.loads(str(arrays["header"]))
        skeleton = Skeleton.of(header["skeleton"])

        def character(number: int) -> Character:
            own = {key.split(".")[1]: values for key, values in arrays.items() if key.startswith(f"{number}.")}
            weights = np.zeros((len(own["vertices"]), len(skeleton)), np.float32)
            np.put_along_axis(weights, own.pop("bones"), own["weights"], 1)
            return Character(**own | {"weights": weights / weights.sum(1, keepdims=True)})

        characters = {name: character(number) for number, name in enumerate(header["characters"])}
        others = {name: character(number) for number, name in enumerate(header["others"], len(characters))}
    return RiggedSet(skeleton, characters, others)
