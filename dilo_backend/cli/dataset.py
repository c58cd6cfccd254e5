from pathlib import Path
from typing import Annotated

from typer import Option


def dataset(
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")],
    identities: Annotated[int, Option(min=2, help="How many different bodies.")] = 100,
    poses: Annotated[int, Option(min=1, help="How many poses of each; a pose takes 82 KB.")] = 64,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same set.")] = 0,
) -> None:
    """Generate a training set of posed bodies from Anny."""
    from dilo_backend.data.bodies.generate import generate_bodies

    generate_bodies(output, identities, poses, seed)
    print(f"Wrote {identities} bodies in {poses} poses each to {output}")
