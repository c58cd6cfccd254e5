"""The arrays that `dilo transfer` writes of a result, whether it or a running backend has computed that."""

import numpy as np

from dilo_backend.errors import InputError
from dilo_backend.transfer.pipeline import Result


def output_arrays(result: Result, view: str) -> dict[str, np.ndarray]:
    """Return the `vertices` (T, W, 3) and, for the view "armature" or "own", those bones and their motion."""
    match view:
        case "vertices":
            return {"vertices": result.vertices}
        case "armature":
            rotations, root = result.armature.poses(result)
            return {"vertices": result.vertices, **result.armature.arrays, "rotations": rotations, "root": root}
        case "own":
            own = result.own_armature
            matrices = own.matrices(result)
            return {"vertices": own.vertices(matrices), **own.arrays, "matrices": matrices}
    raise InputError(f"'view' must be vertices, armature or own, not {view!r}")
