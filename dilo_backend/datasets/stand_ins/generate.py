"""Write a stand-in."""

from pathlib import Path

import numpy as np

from blender_addon.shared.output import new_folder
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.datasets.layout import write_manifest
from dilo_backend.datasets.published import COMA, SMAL, SMPL_NPT, Published
from dilo_backend.datasets.stand_ins.animals import Animals
from dilo_backend.datasets.stand_ins.faces import Faces
from dilo_backend.datasets.stand_ins.people import People
from dilo_backend.progress import track

FAMILIES: dict[Published, type[People | Animals | Faces]] = {SMPL_NPT: People, SMAL: Animals, COMA: Faces}


def generate_stand_in(folder: Path, published: Published, seed: int, poses: int | None = None) -> int:
    """Fill a new folder, with all poses or an even choice of so many. Returns the number of meshes."""
    written = 0
    with new_folder(folder) as draft:
        family = FAMILIES[published](np.random.default_rng(seed))
        total = len(family.names)
        chosen = np.unique(np.linspace(0, total - 1, poses or total).astype(int))
        for identity in track(range(family.identities), f"Generating a stand-in for {published.name}"):
            own = chosen[[(identity, pose) not in family.missing for pose in chosen]]
            vertices = family.posed(np.random.default_rng([seed, 1, identity]), own).astype(np.float32)
            names = [family.names[pose] for pose in own]
            write_npz(draft / str(identity) / "poses.npz", vertices=vertices, faces=family.faces, names=names)
            written += len(own)
        write_manifest(draft, published)
    return written
