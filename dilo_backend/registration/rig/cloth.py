"""Skirts, robes and capes: sheets that hang across both legs, and so cannot just follow the nearest bone."""

from dataclasses import dataclass, replace

import numpy as np

from dilo_backend.geometry.fields import ramp
from dilo_backend.geometry.graph import joined_pieces
from dilo_backend.once import once
from dilo_backend.registration.rig.fingers import with_sharp_fingers
from dilo_backend.registration.rig.layers import FAINT, layered
from dilo_backend.registration.rig.rig import Cape, Rig

# Levels are 0 at the hips, 1 at the knees and 2 at the ankles. From this one on, legs have parted and cloth has not.
PARTED = 0.35
# Cloth hangs at least to this level, and passes from the thighs to the shins between the next two.
SHORTEST, KNEE = 0.5, (0.8, 1.3)
# A hem's own vertices lie up to this far below the lowest sample of it.
HEM = 0.1
# Sides are -1 and 1 at the legs. Cloth covers the strip between them, and reaches this far out.
STRIP, SPAN = 0.4, 0.7
# In the strip, cloth faces forwards or backwards by at least this cosine on average. A belly or a crotch faces down.
UPRIGHT = 0.65
# A skirt passes from one leg to the other over at least this share of its width.
BLEND = 0.6
# A cape hangs free of the body from this share of the way up from the hips to the shoulders.
YOKE = 0.75
# A cape that limbs move by less than this share already follows the trunk.
ON_LIMBS = 0.05


@dataclass(frozen=True)
class Hang:
    """Where points (N,) are beside a standing biped's legs: their `levels` and `sides`, and how far `behind` them."""

    levels: np.ndarray
    sides: np.ndarray
    behind: np.ndarray

    @staticmethod
    def of(rig: Rig, legs: np.ndarray, points: np.ndarray) -> "Hang":
        """`legs` (2, 3) are the left and the right one's bones."""
        (x, y, z), joints = (points @ rig.axes.numpy()).T, (rig.joints @ rig.axes).numpy()[legs]
        (middle_x, middle_y, heights), half = joints.mean(0).T, np.abs(joints[0, :, 0] - joints[1, :, 0]) / 2
        above = (heights[0] - z).clip(max=0) / (heights[0] - heights[1])
        middle_x, middle_y, half, levels = (np.interp(-z, -heights, v) for v in (middle_x, middle_y, half, range(3)))
        return Hang(levels + above, (x - middle_x) / (half + 1e-6), y - middle_y)


@once
def dressed(rig: Rig) -> Rig:
    """Return a target's rig with sharp fingers, cloth that hangs whole, and layers that agree.

    An artist's weights stay as they are.
    """
    if rig.match:
        return rig
    rig, legs = replace(rig, weights=with_sharp_fingers(rig)), rig.skeleton.limb_bones("leg")
    if rig.is_standing and len(legs) == 2:
        rig = _with_cloth(rig, legs[rig.skeleton.is_right[legs[:, 0]].argsort()])
    return replace(rig, weights=layered(rig))


def _with_cloth(rig: Rig, legs: np.ndarray) -> Rig:
    skeleton, clusters, weights = rig.skeleton, rig.surface.clusters, rig.weights
    hang, joints = (Hang.of(rig, legs, each) for each in (clusters.centres, rig.joints.numpy()))
    shoulders, levels = joints.levels[skeleton.limbs("arm")].min(initial=0), hang.levels
    lower, upper = (_sheets(rig, levels > level) for level in (PARTED, YOKE * shoulders))
    skirt, cape, wanted = np.zeros(clusters.count, bool), np.zeros(clusters.count, bool), weights.copy()
    for sheet, hem in _hems(rig, legs, hang, lower).items():
        own = lower == sheet
        whole = upper == upper[own.argmax()]
        # A cape goes on up the back, and is apart from the body all the way. A coat's tails are not, and are a skirt.
        if hang.behind[own].min() > 0 > levels[whole].min() and hang.behind[whole & (levels > 0)].min() > 0:
            cape |= whole
            continue
        if (weights[own, :-1] @ skeleton.in_foot).max() > 0.5:  # Legs that are joined to a hem are not part of it.
            own &= levels <= hem + HEM
        skirt |= own
        wanted[own] = _on_legs(rig, legs, levels[own], hang.sides[own])
    if not (cloth := skirt | cape).any():
        return rig
    if clusters.areas[cape] @ weights[cape, :-1] @ skeleton.in_limb > ON_LIMBS * clusters.areas @ cape:
        wanted[cape] = _on_back(rig, joints.levels, levels[cape])

    # The change fades out along the surface, over a skirt's hips and a cape's shoulders.
    masses = np.full(clusters.count, 1e6)
    for marked, top, bottom in ((skirt, -PARTED, PARTED), (cape, shoulders, YOKE * shoulders)):
        masses[np.isin(clusters.pieces, clusters.pieces[marked]) & (top < levels) & (levels <= bottom) & ~cloth] = 1e-9
    changes = clusters.spread(masses[:, None] * (wanted - weights), masses, 1).astype(np.float32)
    weights = (weights + changes) * (weights + changes > FAINT)
    rig = replace(rig, weights=weights / weights.sum(1, keepdims=True), cloth=cloth)
    return replace(rig, cape=_cape(rig, cape, hang)) if cape.any() else rig


def _cape(rig: Rig, marked: np.ndarray, hang: Hang) -> Cape:
    """A bone from where the marked clusters (C,) pass the hips to their hem, down the middle."""
    clusters, axes = rig.surface.clusters, rig.axes.numpy()
    points, root = clusters.centres[marked] @ axes, rig.joints[0].numpy() @ axes
    # The line is fitted behind the legs, since a cape's sides come further forward.
    slope, start = np.polyfit(points[:, 2], points[:, 1], 1, w=1 / (1 + hang.sides[marked] ** 4))
    joint, tail = (axes @ (root[0], start + slope * height, height) for height in (root[2], points[:, 2].min()))
    shares = (marked * ramp(hang.levels, -PARTED, PARTED)).astype(np.float32)
    parent = int((shares * clusters.areas @ rig.weights[:, :-1]).argmax())
    return Cape(parent, joint.astype(np.float32), tail.astype(np.float32), shares)


def _sheets(rig: Rig, kept: np.ndarray) -> np.ndarray:
    """A number (C,) for each connected part of the kept clusters."""
    links = np.transpose(rig.surface.clusters.neighbours.nonzero())
    return joined_pieces(links[kept[links].all(1)], len(kept))


def _hems(rig: Rig, legs: np.ndarray, hang: Hang, sheets: np.ndarray) -> dict[int, float]:
    """The sheets (C,) that hang across both legs, each with the level that it reaches between them."""
    clusters, samples = rig.surface.clusters, rig.surface.samples
    at, corners = Hang.of(rig, legs, samples.points), clusters.labels[clusters.faces[samples.triangles]]
    lowest = np.take_along_axis(corners, hang.levels[corners].argmax(1)[:, None], 1)[:, 0]
    is_held = rig.weights @ np.append(rig.skeleton.in_arm, True)
    owners, found = np.where((at.levels > PARTED) & (np.abs(at.sides) < STRIP), sheets[lowest], -1), {}
    for sheet in np.flatnonzero(np.bincount(owners[owners >= 0]) > 10).tolist():
        own, strip = sheets == sheet, owners == sheet
        spans = hang.sides[own].min() < -SPAN and hang.sides[own].max() > SPAN and is_held[own].mean() < 0.5
        if spans and np.abs(samples.normals[strip] @ rig.axes[:, 1].numpy()).mean() > UPRIGHT:
            found[sheet] = float(at.levels[strip].max())
    return {sheet: hem for sheet, hem in found.items() if hem > SHORTEST}


def _on_legs(rig: Rig, legs: np.ndarray, levels: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """A skirt's weights (N, K + 1). None is on the hips, or it would sag between the knees of someone who sits."""
    reach = max(1, BLEND * np.abs(sides).max())
    left, shin = ramp(sides, -reach, reach), ramp(levels, *KNEE)
    weights = np.zeros((len(levels), len(rig.skeleton) + 1))
    weights[:, legs[:, :2]] = np.stack([left, 1 - left], 1)[..., None] * np.stack([1 - shin, shin], 1)[:, None]
    return weights


def _on_back(rig: Rig, joint_levels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A cape's weights (N, K + 1): those of the back at the same level, and the root's further down."""
    skeleton = rig.skeleton
    back = np.flatnonzero(skeleton.subtrees[:, skeleton.limbs("arm")].all(1))[::-1]
    middles = np.maximum.accumulate((joint_levels[back] + joint_levels[skeleton.ends[back]]) / 2)
    weights = np.zeros((len(levels), len(skeleton) + 1))
    weights[:, back] = np.transpose([np.interp(levels, middles, each) for each in np.eye(len(back))])
    return weights
