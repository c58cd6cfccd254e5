"""Write the OBJ files that the training walk-through starts from: four-legged animals, Y up, in centimetres.

python -m scripts.example_meshes FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import trimesh

from blender_addon.shared.output import new_folder
from dilo_backend.data.files import write_clip
from dilo_backend.datasets.stand_ins.animals import Animals
from dilo_backend.errors import DiloError

CHARACTERS, POSES, FRAMES = 10, 24, 6
EXPORTED = 100 * np.array([(1, 0, 0), (0, 0, -1), (0, 1, 0)])


def write_examples(folder: Path) -> None:
    """characters/ to train on; and two new animals: one in motion/, and newcomer.obj with its truth/."""
    animals = Animals(np.random.default_rng(0))

    def posed(identity: int, poses: np.ndarray) -> np.ndarray:
        return animals.posed(np.random.default_rng(identity), poses) @ EXPORTED

    with new_folder(folder) as draft:
        for identity in range(CHARACTERS):
            write_clip(draft / "characters" / f"animal_{identity}", posed(identity, np.arange(POSES)), animals.faces)
        new_poses = POSES + np.arange(FRAMES + 1)
        write_clip(draft / "motion", posed(CHARACTERS, new_poses[1:]), animals.faces)
        still, *truth = posed(CHARACTERS + 1, new_poses)
        trimesh.Trimesh(still, animals.faces, process=False).export(draft / "newcomer.obj")
        write_clip(draft / "truth", np.array(truth), animals.faces)


if __name__ == "__main__":
    try:
        write_examples(Path(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__)))
    except DiloError as problem:
        sys.exit(f"error: {problem}")
