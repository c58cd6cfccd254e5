"""Identities: Anny's people, restyled with the proportions that artists give their characters."""

from typing import Any

import numpy as np
import torch

from dilo_backend.datasets.bodies.figure import Figure, mirror_name
from dilo_backend.datasets.bodies.outfits import dressed
from dilo_backend.datasets.bodies.poses import angles_to_rotations
from dilo_backend.errors import InputError

# Standard deviation of a part's log size in the most stylised bodies.
SPREAD = 0.26
TOY_SHARE = 0.4
# The chin lies this far below the head's joint, in neck lengths. A head grows upwards from there.
CHIN_DEPTH = 0.75
# A slouch or an arched back belongs to a character, and must not be read as a pose. Standard deviations
# in degrees, for the parts that stand differently from one character's rest pose to another's.
POSTURE = {
    ("Hips", "LHipJoint"): (9, 0, 0),
    ("LowerBack",): (8, 0, 0),
    ("Spine",): (7, 0, 0),
    ("Spine1",): (9, 0, 0),
    ("Neck", "Neck1"): (12, 0, 0),
    ("Head",): (7, 0, 0),
    ("LeftShoulder",): (0, 10, 12),
    ("LeftFoot", "LeftToeBase"): (6, 3, 5),
}


def load_anny(topology: str = "anny", rig: str = "cmu_mb", **options: str) -> Any:
    try:
        import anny
    except ImportError as problem:
        raise InputError('Generating meshes needs Anny: run pip install ".[dataset]" in the project') from problem
    return anny.Anny(rig=rig, topology=topology, skinning_method="lbs", **options)


def anny_figure(anny: Any, phenotype: dict[str, float]) -> Figure:
    with torch.no_grad():
        body = anny(phenotype_kwargs=phenotype)
    return Figure(
        vertices=body["rest_vertices"][0].numpy(),
        faces=anny.faces.numpy(),
        joints=body["rest_bone_heads"][0].numpy(),
        weights=anny.dense_vertex_bone_weights.numpy(),
        bones=list(anny.bone_labels),
        parents=list(anny.bone_parents),
    )


def random_phenotype(anny: Any, rng: np.random.Generator) -> dict[str, float]:
    return {label: rng.uniform() for label in anny.phenotype_labels} | {"age": rng.triangular(0, 0.7, 1)}


def random_figure(anny: Any, rng: np.random.Generator) -> Figure:
    """A symmetric body: most are near human, some have a toy's big head and stubby limbs."""
    figure = anny_figure(anny, random_phenotype(anny, rng))
    style = rng.uniform(0.1, 1)
    toy = rng.uniform(0.15, 1.25) if rng.uniform() < TOY_SHARE else 0.0
    stoutness = rng.uniform(-0.6, 1.3)

    def size(toy_size: float = 1.0, spread: float = 1.0) -> float:
        return float(toy_size ** (toy * rng.uniform(0.6, 1.2)) * np.exp(rng.normal(0, SPREAD * style * spread)))

    def limb(length: float, girth: float) -> tuple[float, float, float]:
        girth *= size(spread=0.6)
        return girth * size(spread=0.3), girth * size(spread=0.3), length * size(spread=0.4)

    def block(scale: float) -> tuple[float, float, float]:
        return limb(scale, scale)

    bulk = size(1.8**stoutness, 0.6)
    torso, leg, arm = size(0.9, 0.5), size(0.38, 0.7), size(0.7, 0.6)
    leg_girth, arm_girth, hand, foot = bulk * size(spread=0.5), bulk * size(1.3, 0.6), size(1.6), size(1.1, 0.8)
    head = size(4.0, 0.8)
    parts = {
        ("Hips", "LHipJoint"): limb(torso, bulk),
        ("LowerBack",): limb(torso, bulk),
        ("Spine", "Spine1"): limb(torso, bulk),
        ("Neck", "Neck1"): limb(size(0.6), bulk),
        ("Head",): (head * size(1.2, 0.5), head * size(spread=0.5), head * size(spread=0.5)),
        ("LeftShoulder",): limb(size(), bulk)[::-1],
        ("LeftArm",): limb(arm, arm_girth)[::-1],
        ("LeftForeArm",): limb(arm, arm_girth)[::-1],
        ("LeftHand", "LThumb", "LeftFingerBase", "LeftHandFinger1"): np.multiply(
            block(hand), (1, 1.2**toy, size(1.9, 0.7))
        ),
        ("LeftUpLeg",): limb(leg, leg_girth),
        ("LeftLeg",): limb(leg, leg_girth),
        ("LeftFoot", "LeftToeBase"): np.multiply(block(foot), (size(1.3, 0.5), 1, size(1.3))),
    }
    by_name = {name: scale for names, scale in parts.items() for name in names}
    scales = np.array([by_name[mirror_name(bone)] for bone in figure.bones])
    top, neck = figure.bones.index("Head"), figure.bones.index("Neck")
    shifts = np.zeros_like(scales)
    shifts[top, 2] = (scales[top, 2] - 1) * CHIN_DEPTH * (figure.joints[top, 2] - figure.joints[neck, 2])
    restyled = figure.restyled(scales, _random_posture(figure.bones, style, rng), shifts)
    return dressed(restyled, min(style + toy, 1), rng)


def _random_posture(bones: list[str], style: float, rng: np.random.Generator) -> np.ndarray:
    leans = {names: rng.normal(0, spread) * np.sqrt(style) for names, spread in POSTURE.items()}
    by_name = {name: lean for names, lean in leans.items() for name in names}
    angles = np.array([by_name.get(mirror_name(bone), np.zeros(3)) for bone in bones])
    return angles_to_rotations(bones, angles[None])[0]
