"""Write a training set of heads."""

from pathlib import Path

import numpy as np

from blender_addon.shared.output import new_folder
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.data.mesh import NEUTRAL
from dilo_backend.datasets.heads.head import Heads
from dilo_backend.progress import track

# The share of poses that are one action alone, under its name, and how many actions the others mix.
NAMED_SHARE = 0.4
MIXED_ACTIONS = 4


def generate_heads(folder: Path, identities: int, poses: int, seed: int) -> None:
    """Fill a new folder with one sub-folder per identity: neutral, in single actions, and in random mixes."""
    with new_folder(folder) as draft:
        heads = Heads()
        count, named = len(heads.names), int(NAMED_SHARE * poses)
        for identity in track(range(identities), "Generating heads"):
            rng = np.random.default_rng([seed, identity])
            head = heads.random(rng)
            singles = (identity * named + np.arange(named)) % count
            mixes = rng.random((poses - named - 1, count)) * (
                rng.random((poses - named - 1, count)) < MIXED_ACTIONS / count
            )
            # mouthClose shuts the lips of an open jaw, and alone would push them through each other.
            mixes[:, head.names.index("mouthClose")] *= mixes[:, head.names.index("jawOpen")]
            amounts = np.concatenate([np.zeros((1, count)), np.eye(count)[singles], mixes])
            write_npz(
                draft / f"head_{identity:04}" / "poses.npz",
                vertices=(head.vertices + np.tensordot(amounts, head.actions, 1)).astype(np.float32),
                faces=head.faces,
                names=[NEUTRAL, *(head.names[each] for each in singles), *[""] * len(mixes)],
            )
