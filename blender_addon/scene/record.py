"""What a transfer leaves on its target, so that the next one can replace it and nothing else."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from mathutils import Matrix

from ..errors import TransferError

PROPERTY = "dilo"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    """The names of the baked shape keys, and the object's own transform from before it was animated."""

    keys: list[str]
    basis: Matrix


def read_record(obj: Any) -> Record:
    stored = obj.get(PROPERTY)
    if stored is None:
        return Record([], obj.matrix_basis.copy())
    if stored["format_version"] > FORMAT_VERSION:
        raise TransferError(f"'{obj.name}' was animated by a newer release of DiLO; upgrade to replace that")
    # Once the user has cleared the root motion, the object stands where they put it.
    animated = obj.animation_data and obj.animation_data.action
    basis = Matrix(np.reshape(stored["basis"], (4, 4)).tolist()) if animated else obj.matrix_basis.copy()
    return Record(list(stored["keys"]), basis)


def write_record(obj: Any, record: Record) -> None:
    basis = np.ravel(np.array(record.basis)).tolist()
    obj[PROPERTY] = {"format_version": FORMAT_VERSION, "keys": record.keys, "basis": basis}
