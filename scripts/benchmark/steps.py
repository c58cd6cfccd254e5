"""What each step of the transfer adds: python -m scripts.benchmark.steps"""

from collections.abc import Iterator

import numpy as np
import torch

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.bodies.poses import angles_to_rotations, random_angles
from dilo_backend.datasets.bodies.shapes import load_anny, random_figure
from dilo_backend.model.dilo import Model
from dilo_backend.model.storage import load_model
from dilo_backend.registration.meshes import rig_of
from dilo_backend.registration.prepare import prepare
from dilo_backend.registration.rig.bind import bind
from dilo_backend.transfer.by_bones import BoneTransfer
from scripts.benchmark.error import pose_error

# The shipped model's training set has seed 0.
SEED = 1
PAIRS, POSES = 20, 16


def variants(model: Model, source: Clip, target: Mesh) -> Iterator[tuple[str, np.ndarray]]:
    """The target's frames, each time with one step more than the last."""
    assert model.rigging
    cache, meshes, frames = Cache(), (source.poses()[0], target), source.vertices
    yield "target left still", target.vertices[None]
    rough = [bind(model.rigging, cache(prepare, mesh)) for mesh in meshes]
    move = BoneTransfer(model, rough[0], rough[1], source, contacts=False)
    tracked = move.track(frames)
    for name, steps in (("network's rigs, encoders alone", 0), ("with refined codes", 2)):
        seen = move.source.seen(move.decode.decoded(tracked, steps), tracked.joints, frames)
        yield name, move.motion(move.target.posed(seen.rotations, seen.joints[:, 0]), frames).vertices
    yield "with the source's own skin", move(frames).vertices
    rigs = [rig_of(model, [mesh], cache) for mesh in meshes]
    for name, contacts in (("with rigs sharpened by the fit", False), ("with contacts: the product", True)):
        yield name, BoneTransfer(model, rigs[0], rigs[1], source, contacts)(frames).vertices


@torch.no_grad()
def main() -> None:
    anny, model = load_anny(), load_model("body")
    errors: dict[str, list[float]] = {}
    for index in range(PAIRS):
        rng = np.random.default_rng([SEED, index])
        source, target = random_figure(anny, rng), random_figure(anny, rng)
        rotations = angles_to_rotations(source.bones, random_angles(source.bones, POSES + 1, rng))
        # Every other target is posed. Faces in another order hide that these have the model's own topology.
        still = target.posed(rotations[:1])[0] if index % 2 else target.vertices
        clip = Clip(source.posed(rotations[1:]), source.faces[::-1], source.vertices)
        for name, vertices in variants(model, clip, Mesh(still, target.faces[::-1])):
            errors.setdefault(name, []).append(100 * pose_error(vertices, target.posed(rotations[1:])))
    for name, values in errors.items():
        for kind, own in (("standing", values[::2]), ("posed", values[1::2])):
            print(f"{name:32} {kind:8} mean {np.mean(own):.1f}%  median {np.median(own):.1f}%  worst {max(own):.1f}%")


if __name__ == "__main__":
    main()
