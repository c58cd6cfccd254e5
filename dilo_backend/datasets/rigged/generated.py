"""Generated characters, which widen a small collection of artists' ones."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from dilo_backend.data.skin import Skin
from dilo_backend.datasets.bodies.figure import Figure
from dilo_backend.datasets.bodies.shapes import anny_figure, load_anny, random_phenotype
from dilo_backend.datasets.stand_ins.quadruped import VOXEL, Bone, fleshed

ANIMAL_VERTICES = 3000


def people(rng: np.random.Generator) -> Iterator[Skin]:
    """Anny's people, on its rig with fingers."""
    anny = load_anny(rig="mixamo")
    while True:
        yield _skin(anny_figure(anny, random_phenotype(anny, rng)))


def animals(rng: np.random.Generator) -> Iterator[Skin]:
    """Four-legged bodies from a mouse's build to a giraffe's. The first is a middling one."""
    spread = 0.0
    while True:
        bones = _animal(rng, spread)
        ends = np.array([(bone.start, bone.end) for bone in bones.values()]).reshape(-1, 3)
        margin = max(max(bone.radii) for bone in bones.values()) + 3 * VOXEL
        low, high = ends.min(0) - margin, ends.max(0) + margin
        yield _skin(fleshed(bones, np.array([-high[0], *low[1:]]), high, ANIMAL_VERTICES))
        spread = 1.0


GENERATORS: dict[str, Callable[[np.random.Generator], Iterator[Skin]]] = {"humanoid": people, "quadruped": animals}


def _skin(figure: Figure) -> Skin:
    vertices, joints, weights = (each.astype(np.float32) for each in (figure.vertices, figure.joints, figure.weights))
    return Skin(
        vertices, figure.faces, tuple(figure.bones), np.array(figure.parents), joints, sparse.csr_array(weights)
    )


def _animal(rng: np.random.Generator, spread: float) -> dict[str, Bone]:
    """The bones of the middle and the left, on a trunk 0.55 long."""

    def between(low: float, high: float) -> float:
        return (low + high) / 2 + spread * rng.uniform(-0.5, 0.5) * (high - low)

    def size(low: float, high: float) -> float:
        return float(np.exp(between(np.log(low), np.log(high))))

    bones: dict[str, Bone] = {}

    def chain(parent: str, names: str, start: np.ndarray, steps: list[np.ndarray], radii: list[float]) -> np.ndarray:
        for number, (name, step) in enumerate(zip(names.split(), steps, strict=True)):
            thickness = (max(radii[number], 1.3 * VOXEL), max(radii[number + 1], 1.3 * VOXEL))
            bones[name] = Bone(parent, tuple(start), tuple(start + step), thickness)
            parent, start = name, start + step
        return start

    def towards(degrees: float, length: float) -> np.ndarray:
        """From straight ahead, upwards and over to the back."""
        return length * np.array([0, -np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])

    girth, legs, slope = size(0.075, 0.22), size(0.14, 0.75), between(-8, 12)
    hips = np.array([0, 0.27, legs + 0.6 * girth])
    trunk = [girth * size(0.7, 1.1), girth * size(0.7, 1.15), girth * size(0.95, 1.2), girth * size(0.75, 1.05)]
    front = chain("", "Hips Spine Chest", hips, [towards(slope, each) for each in (0.16, 0.19, 0.2)], trunk)
    neck, rise, head = size(0.09, 0.6), between(0, 70), size(0.055, 0.13)
    steps = [towards(rise, neck / 2), towards(rise + between(-12, 18), neck / 2)]
    skull = chain(
        "Chest",
        "Neck UpperNeck",
        front + towards(rise, 0.3 * girth),
        steps,
        [0.75 * girth, 0.3 * girth + 0.4 * head, 0.75 * head],
    )
    muzzle, droop, nose = head * size(1.2, 3.2), between(-50, 5), size(0.3, 0.7)
    chain("UpperNeck", "Head", skull, [towards(droop, muzzle)], [head, nose * head])
    chain(
        "Head",
        "Jaw",
        skull + towards(droop - 65, 0.65 * head),
        [towards(droop - 8, 0.75 * muzzle)],
        [0.4 * head, 0.25 * head],
    )
    ear = head * size(0.4, 1.5) * np.array([between(0.1, 1), between(-0.1, 0.5), between(0.2, 1.1)])
    chain("Head", "LeftEar", skull + head * np.array([0.5, 0, 0.6]), [ear], [0.3 * head, 0.15 * head])
    tail, lift, curl, bush = size(0.08, 0.6) / 3, between(110, 250), between(-15, 15), size(0.018, 0.06)
    steps = [towards(lift + curl * number, tail) for number in range(3)]
    chain(
        "Hips", "Tail MiddleTail LowerTail", hips + towards(155, 0.8 * trunk[0]), steps, [0.025, bush, bush, bush / 2]
    )

    width, shank, zigzag, paw = girth * between(0.55, 0.8), size(0.13, 0.36) * girth, between(0.05, 0.32), size(0.3, 2)
    toes = np.array([0, -paw * shank, 0])
    for parent, names, top, drops, bends in (
        (
            "Chest",
            "FrontUpperLeg FrontLowerLeg FrontFoot",
            front - (0, -0.04, 0.4 * girth),
            (0.48, 0.42),
            (between(0, 0.1), -0.05),
        ),
        (
            "Hips",
            "BackUpperLeg BackMiddleLeg BackLowerLeg BackFoot",
            hips - (0, 0, 0.1 * girth),
            (0.32, 0.32, 0.28),
            (-zigzag / 2, zigzag, -0.03),
        ),
    ):
        height = top[2] - shank
        steps = [height * np.array([0, bend, -drop]) for bend, drop in zip(bends, drops, strict=True)]
        radii = [*np.geomspace(min(0.55 * girth, 3 * shank), shank, len(steps) + 1), 1.15 * shank]
        last = toes - (0, 0, height * (1 - sum(drops)))
        chain(
            parent,
            " ".join(f"Left{name}" for name in names.split()),
            top + np.array([width, 0, 0]),
            [*steps, last],
            radii,
        )
    return bones
