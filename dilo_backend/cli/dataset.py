from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from dilo_backend.datasets.published import PUBLISHED
from dilo_backend.errors import InputError

IDENTITIES, POSES = 100, 64


class Kind(StrEnum):
    BODIES = "bodies"
    HEADS = "heads"
    SMPL_NPT = "smpl-npt"
    SMAL = "smal"
    COMA = "coma"


def dataset(
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")],
    kind: Annotated[
        Kind, Option(help="Posed bodies, heads with expressions, or a stand-in for one of the paper's three sets.")
    ] = Kind.BODIES,
    identities: Annotated[
        int | None, Option(min=2, help=f"How many bodies or heads; {IDENTITIES} if not given.")
    ] = None,
    poses: Annotated[
        int | None, Option(min=1, help=f"Poses of each, at up to 82 KB; {POSES} if not given, or the paper's number.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same set.")] = 0,
) -> None:
    """Generate a training set."""
    from dilo_backend.datasets.bodies.generate import generate_bodies
    from dilo_backend.datasets.heads.generate import generate_heads
    from dilo_backend.datasets.stand_ins.generate import generate_stand_in

    if kind in PUBLISHED:
        if identities:
            raise InputError(f"A stand-in for {kind} has the paper's identities; leave out --identities")
        count = generate_stand_in(output, PUBLISHED[kind], seed, poses)
        print(f"Wrote {count} meshes that stand in for {kind} to {output}")
    else:
        identities, poses = identities or IDENTITIES, poses or POSES
        (generate_heads if kind == Kind.HEADS else generate_bodies)(output, identities, poses, seed)
        print(f"Wrote {identities} {kind} in {poses} poses each to {output}")
