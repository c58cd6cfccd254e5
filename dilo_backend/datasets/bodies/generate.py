"""Write a training set of bodies."""

from pathlib import Path

import numpy as np

from blender_addon.shared.output import new_folder
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.datasets.bodies.poses import angles_to_rotations, random_angles
from dilo_backend.datasets.bodies.shapes import load_anny, random_figure
from dilo_backend.progress import track


def generate_bodies(folder: Path, identities: int, poses: int, seed: int) -> None:
    """Fill a new folder with one sub-folder per identity, each in poses of its own."""
    with new_folder(folder) as draft:
        anny = load_anny()
        for identity in track(range(identities), "Generating bodies"):
            rng = np.random.default_rng([seed, identity])
            figure = random_figure(anny, rng)
            rotations = angles_to_rotations(figure.bones, random_angles(figure.bones, poses, rng))
            # Half precision is exact to half a millimetre here, and halves a set of several gigabytes.
            vertices = figure.posed(rotations).astype(np.float16)
            write_npz(draft / f"body_{identity:04}" / "poses.npz", vertices=vertices, faces=figure.faces)
