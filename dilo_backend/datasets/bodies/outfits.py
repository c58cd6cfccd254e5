"""Bulk that clothes, armour, hair and hats add to a body, so that a model need not mistake it for pose."""

from dataclasses import replace

import numpy as np

from dilo_backend.datasets.bodies.figure import Figure, mirror_name

PADDED = ("Hips", "Spine", "Spine1", "Neck1", "Head", "LeftArm", "LeftForeArm", "LeftUpLeg", "LeftLeg", "LeftFoot")
PADS = 6
# The most that a pad swells its middle, and that a hat adds in head heights and in head widths.
SWELLING = 0.9
CROWN = 0.7
BRIM = 1.1
HAT_SHARE = 0.3


def dressed(figure: Figure, style: float, rng: np.random.Generator) -> Figure:
    """The figure with a few symmetric pads and perhaps a hat, up to full size at a `style` of one."""
    offsets = sum(_pad(figure, bone, rng) for bone in rng.choice(PADDED, PADS))
    if rng.uniform() < HAT_SHARE:
        offsets = offsets + _hat(figure, rng)
    return replace(figure, vertices=figure.vertices + style * offsets)


def _pad(figure: Figure, name: str, rng: np.random.Generator) -> np.ndarray:
    """Offsets (V, 3) that swell the flesh around a spot inside a bone, on both sides."""
    bone = figure.bones.index(name)
    flesh = figure.vertices[figure.weights[:, bone] > 0.3 * figure.weights[:, bone].max()]
    spot = flesh.mean(0) + flesh.std(0) * rng.normal(0, 0.7, 3) * (0, 1, 1)
    radius = np.quantile(np.linalg.norm(flesh - spot, axis=1), 0.35)
    kin = {name, figure.bones[max(figure.parents[bone], 0)]}
    kin |= {child for child, parent in zip(figure.bones, figure.parents, strict=True) if parent == bone}
    share = figure.weights[:, [mirror_name(each) in kin for each in figure.bones]].sum(1, keepdims=True)
    side = np.where(figure.vertices[:, :1] < 0, (-1, 1, 1), 1)
    arms = figure.vertices - spot * side
    return rng.uniform(-0.3, 1) * SWELLING * share * arms * np.exp(-np.square(arms / radius).sum(1, keepdims=True) / 2)


def _hat(figure: Figure, rng: np.random.Generator) -> np.ndarray:
    """Offsets (V, 3) that raise the skull into a crown and flare it above the brow."""
    share = figure.weights[:, figure.bones.index("Head"), None]
    head = figure.vertices[share[:, 0] > 0.5]
    low, high = head.min(0), head.max(0)
    height = (figure.vertices[:, 2:] - low[2]) / (high[2] - low[2])
    crown = np.clip((height - 0.75) / 0.25, 0, 1) ** 2 * (0, 0, high[2] - low[2])
    brim = np.exp(-np.square((height - 0.72) / 0.1)) * (figure.vertices - (low + high) / 2) * (1, 1, 0)
    return share * (rng.uniform() * CROWN * crown + rng.uniform() * BRIM * brim)
