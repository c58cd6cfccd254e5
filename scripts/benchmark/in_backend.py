"""The steps that need PyTorch, for the benchmarks that run in Blender's environment."""

from types import SimpleNamespace

import numpy as np

import dilo_backend
from dilo_backend.data.keys import KeySet
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.bodies.figure import Figure
from scripts.backend import in_backend


@in_backend
def transferred(source: Clip, target: Mesh) -> SimpleNamespace:
    """Return a transfer's `vertices` and `root`."""
    result = dilo_backend.transfer_clip(source, target)
    return SimpleNamespace(vertices=result.vertices, root=result.root)


@in_backend
def keyed(source: KeySet | None, target: Mesh) -> dict[str, np.ndarray]:
    """Return the target's vertices under each of the source's keys, or without a source each ARKit expression."""
    targets = [KeySet(target)]
    (result,) = dilo_backend.transfer_keys(source, targets) if source else dilo_backend.add_expressions(targets)
    return {name: key.vertices for name, key in result.keys.items()}


@in_backend
def bodies(count: int, rng: np.random.Generator) -> tuple[list[Figure], np.random.Generator]:
    """Return ordinary adult bodies, and the generator as drawing them has left it."""
    from dilo_backend.datasets.bodies.shapes import anny_figure, load_anny

    anny = load_anny()
    builds = [{label: rng.uniform(0.4, 0.9) for label in anny.phenotype_labels} for _ in range(count)]
    return [anny_figure(anny, build) for build in builds], rng


@in_backend
def random_body(rng: np.random.Generator) -> tuple[Figure, np.random.Generator]:
    """Return a body as the training set has them, and the generator as drawing it has left it."""
    from dilo_backend.datasets.bodies.shapes import load_anny, random_figure

    return random_figure(load_anny(), rng), rng


@in_backend
def animals(poses: int, rng: np.random.Generator) -> tuple[Figure, np.ndarray, np.ndarray]:
    """Return a quadruped, so many poses (N, K, 3, 3) for it, and the vertices of another at rest."""
    from dilo_backend.datasets.stand_ins.animals import Animals

    herd = Animals(rng)
    herd.rotations[-1] = np.eye(3)
    return herd.figure, herd.rotations[:poses], herd.posed(rng, np.array([-1]))[0]
