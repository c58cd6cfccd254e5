"""What each step of the transfer adds: python -m scripts.benchmark.steps"""

from collections.abc import Callable

import numpy as np
import torch

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.bodies.poses import angles_to_rotations, random_angles
from dilo_backend.datasets.bodies.shapes import load_anny, random_figure
from dilo_backend.errors import FitError
from dilo_backend.transfer.by_nodes import BodyTransfer
from dilo_backend.transfer.route import routes_for
from dilo_backend.transfer.sources.frames import Frames
from scripts.benchmark.error import pose_error

# The shipped model's training set has seed 0.
SEED = 1
PAIRS, POSES = 20, 16


def variants(move: BodyTransfer) -> dict[str, Callable[[Frames], Frames]]:
    """Ways from the source's local frames to the target's, each with one step more than the last."""
    decode, encoder = move.decode, move.decode.encoder
    assert encoder
    return {
        "encoders alone": lambda source: encoder.posed(decode.target, encoder(source, steps=0)),
        "refined codes": lambda source: decode.decoded(source)[1],
        "with the residual": decode,
    }


@torch.no_grad()
def main() -> None:
    anny, routes = load_anny(), routes_for("body")
    errors: dict[str, list[float]] = {}
    for index in range(PAIRS):
        rng = np.random.default_rng([SEED, index])
        giver, taker = random_figure(anny, rng), random_figure(anny, rng)
        rotations = angles_to_rotations(giver.bones, random_angles(giver.bones, POSES, rng))
        frames, truth = giver.posed(rotations), taker.posed(rotations)
        # Faces in another order hide from the transfer that these have the model's own topology.
        source = Clip(frames, giver.faces[::-1], giver.vertices, "source")
        try:
            move = BodyTransfer(routes, source, Mesh(taker.vertices, taker.faces[::-1], "target"), Cache())
        except FitError as problem:
            print(f"Pair {index} left out: {problem}")
            continue
        results = {"target left still": taker.vertices[None]}
        observed = move.observe(source.vertices)
        for name, decode in variants(move).items():
            posed = decode(observed.frames)
            carried = move.carry(posed, move.restore.in_place(posed.positions))
            results[name] = move.restore(carried, posed.positions, observed, source.vertices).vertices
        results["with planted feet (the product)"] = move(source.vertices).vertices
        for name, vertices in results.items():
            errors.setdefault(name, []).append(100 * pose_error(vertices, truth))
    for name, values in errors.items():
        print(f"{name:32} mean {np.mean(values):.2f}%  worst pair {np.max(values):.2f}%")


if __name__ == "__main__":
    main()
