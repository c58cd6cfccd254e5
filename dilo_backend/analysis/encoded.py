"""Meshes as codes, and the file that holds them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np

from dilo_backend.data.formats.npz import read_arrays, write_npz
from dilo_backend.errors import InputError, reading
from dilo_backend.model.dilo import Model
from dilo_backend.registration.fit import Fits


@dataclass(frozen=True)
class Encoded:
    """Codes and similarity transforms, with each mesh's identity (N,) and the name of its deformation (N,)."""

    fits: Fits
    identities: np.ndarray
    names: np.ndarray


def write_codes(path: Path, encoded: Encoded, model: Model) -> None:
    arrays = {key: values.cpu().numpy() for key, values in vars(encoded.fits).items()}
    write_npz(path, **arrays, identities=encoded.identities, names=encoded.names, model=_fingerprint(model))


def holds_codes(path: Path) -> bool:
    if not is_zipfile(path):
        return False
    with reading(path, "an .npz archive"), ZipFile(path) as archive:
        return bool({"deformation.npy", "shape.npy"} & set(archive.namelist()))


def read_codes(path: Path, model: Model) -> Encoded:
    """Return the codes in an .npz file.

    A file that users make needs only `deformation` and `shape`, and one row of either is broadcast to the other.
    """
    arrays = read_arrays(path)
    if str(arrays.get("model", _fingerprint(model))) != _fingerprint(model):
        raise InputError(f"{path} holds the codes of another model than '{model.name}'; name that one with --model")
    arrays = {"rotation": np.eye(3), "scale": np.ones(1), "shift": np.zeros(3)} | arrays
    sizes = {"deformation": (model.size.deformation_size,), "shape": (model.size.shape_size,)}
    count = max(len(np.atleast_2d(arrays.get(key, []))) for key in sizes)

    def rows(key: str, size: tuple[int, ...]) -> np.ndarray:
        values = arrays.get(key, np.array("missing"))
        allowed = size, (1, *size), (count, *size)
        if values.shape not in allowed or values.dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise InputError(f"{path} needs '{key}' as finite numbers of shape {(count, *size)}")
        return np.broadcast_to(values, (count, *size)).copy()

    sized = sizes | {"rotation": (3, 3), "scale": (), "shift": (3,)}
    fits = Fits(**{key: model.tensor(rows(key, size)) for key, size in sized.items()})
    identities, names = (np.ravel(arrays.get(key, [""] * count)).astype(str) for key in ("identities", "names"))
    if not len(identities) == len(names) == count:
        raise InputError(f"{path} needs one of 'identities' and of 'names' for each of its {count} codes")
    return Encoded(fits, identities, names)


def _fingerprint(model: Model) -> str:
    """Return a hash that identifies a model. Codes mean nothing to another, even one of the same sizes."""
    return hashlib.sha256(model.example_deformations.cpu().numpy().tobytes()).hexdigest()[:16]
