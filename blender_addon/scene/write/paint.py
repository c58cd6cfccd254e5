"""Show values on meshes as colour attributes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from mathutils.kdtree import KDTree

from ..compat import mesh_positions
from ..objects import mesh_object, transformed
from ..read.placement import Placer

MATCH = "DiLO Match"
ATTENTION = {"deformation": "DiLO Pose Attention", "shape": "DiLO Shape Attention"}


def paint(name: str, parts: Sequence[str], vertices: np.ndarray, colours: np.ndarray) -> None:
    """Set the colour attribute `name` on the parts, from the `colours` (V, 3) of world-space rest `vertices` (V, 3)."""
    objects = list(map(mesh_object, parts))
    placer = Placer(objects)
    own = [transformed(mesh_positions(obj.data), placer.standing(obj)) for obj in objects]
    ends = np.cumsum([len(each) for each in own])
    if ends[-1] != len(vertices):
        colours = colours[_nearest(vertices, np.concatenate(own))]
    opaque = np.pad(colours, ((0, 0), (0, 1)), constant_values=1)
    for obj, values in zip(objects, np.split(opaque, ends[:-1]), strict=True):
        if not obj.data.library:
            attributes = obj.data.color_attributes
            layer = attributes.get(name) or attributes.new(name, "FLOAT_COLOR", "POINT")
            layer.data.foreach_set("color", values.ravel())
            attributes.active_color = layer
            obj.data.update()


def painted(obj: Any) -> list[str]:
    return [name for name in (MATCH, *ATTENTION.values()) if name in obj.data.color_attributes]


def unpaint(objects: Iterable[Any]) -> None:
    for obj in objects:
        for name in painted(obj):
            obj.data.color_attributes.remove(obj.data.color_attributes[name])


def _nearest(known: np.ndarray, wanted: np.ndarray) -> list[int]:
    tree: Any = KDTree(len(known))
    for index, point in enumerate(known.tolist()):
        tree.insert(point, index)
    tree.balance()
    return [tree.find(point)[1] for point in wanted.tolist()]
