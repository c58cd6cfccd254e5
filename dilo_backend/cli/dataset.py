from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class Kind(StrEnum):
    BODIES = "bodies"
    HEADS = "heads"


def dataset(
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")],
    kind: Annotated[Kind, Option(help="Posed bodies, or heads with expressions.")] = Kind.BODIES,
    identities: Annotated[int, Option(min=2, help="How many different people.")] = 100,
    poses: Annotated[int, Option(min=1, help="How many poses of each; a pose takes up to 82 KB.")] = 64,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same set.")] = 0,
) -> None:
    """Generate a training set from Anny."""
    from dilo_backend.data.bodies.generate import generate_bodies
    from dilo_backend.data.heads.generate import generate_heads

    (generate_heads if kind == Kind.HEADS else generate_bodies)(output, identities, poses, seed)
    print(f"Wrote {identities} {kind} in {poses} poses each to {output}")
