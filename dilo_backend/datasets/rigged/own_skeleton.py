"""A canonical skeleton for a kind of creature that has none, from the bones that its rigs share by name."""

from typing import Any

import numpy as np

from dilo_backend.data.skin import Skin
from dilo_backend.errors import InputError
from dilo_backend.geometry.axes import UP_AXES
from dilo_backend.geometry.bones.hierarchy import depths, nearest_marked, subtrees
from dilo_backend.geometry.surface import vertex_areas
from dilo_backend.model.rigged.bone_names import side_and_stem
from dilo_backend.model.rigged.skeleton import LEFT, RIGHT, Skeleton

OWN = "own"
# A bone that moves less than this share of the surface is too small to be found, and joins the one above it.
SMALLEST_SHARE = 0.004
# Skin within this share of the height above the lowest point is on the floor.
ON_FLOOR = 0.05
# Degrees by which training turns a bone either way: in a limb, and in the middle.
LIMB_LIMIT, MIDDLE_LIMIT = 30, 16


def own_skeleton(skins: list[Skin]) -> Skeleton:
    """Return the shared bones, placed as in the first rig, which stands as glTF has it: Y up and facing +Z."""
    first, keys = skins[0], [side_and_stem(name) for name in skins[0].names]
    shared = set(keys).intersection(*({*map(side_and_stem, skin.names)} for skin in skins))
    vertices, joints = (each @ UP_AXES[1].numpy() for each in (first.vertices, first.joints))
    joints = (joints - (vertices[:, 0].mean(), 0, vertices[:, 2].min())) / np.ptp(vertices, axis=0).max()
    below, areas = subtrees(first.parents), vertex_areas(vertices, first.faces)
    moves = below @ (areas @ first.weights) / areas.sum()
    stands = below @ ((vertices[:, 2] - vertices[:, 2].min() < ON_FLOOR * np.ptp(vertices[:, 2])) @ first.weights) > 0.5

    sides = np.array([side for side, _ in keys])
    kept = np.array([key in shared and (not key[0] or (RIGHT, key[1]) in shared) for key in keys])
    kept &= (moves > SMALLEST_SHARE) & (sides != RIGHT) & ((sides == LEFT) | ~below[sides != ""].any(0))
    # A bone that only carries the whole character, as an engine's root does, is no part of its body.
    kept &= ~(below & (moves > 1 - 1e-4) & ~np.eye(len(keys), dtype=bool)).any(1)
    order = [bone for bone in depths(first.parents).argsort(kind="stable") if kept[bone]]
    if len(order) < 2 or sides[order[0]] or moves[order[0]] < 0.5:
        raise InputError("The characters share too few bone names; all need the same names, from a middle root on")
    parents = np.where(first.parents < 0, -1, nearest_marked(first.parents, kept)[first.parents])
    parents[(parents < 0) & (np.arange(len(keys)) != order[0])] = order[0]

    names, bones = [side + stem.capitalize() for side, stem in keys], {}
    for bone in order:
        parent, is_left = parents[bone], sides[bone] == LEFT
        limit = LIMB_LIMIT if is_left else MIDDLE_LIMIT
        fields: dict[str, Any] = {
            "at": (float(abs(joints[bone, 0])) * int(is_left), *joints[bone, 1:].tolist()),
            "parent": names[parent] if parent >= 0 else "",
            "limits": ((-limit,) * 3, (limit,) * 3),
        }
        if is_left and not sides[parent]:
            fields |= {"region": names[bone], "limb": "leg" if stands[bone] else "other"}
        elif parent < 0 or (not is_left and (kept & (parents == parent) & (sides == "")).sum() > 1):
            fields["region"] = names[bone]
        # A leg's last bone, from its third on, is its foot.
        is_last = not (kept & stands & (parents == bone)).any()
        fields["foot"] = bool(is_left and stands[bone] and is_last and sides[parent] and sides[parents[parent]])
        bones[names[bone]] = fields
    return Skeleton.of({"name": OWN, "bones": bones, "trunk": [names[order[0]]]})
