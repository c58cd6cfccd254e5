"""Curves, hair and text that belong to a character. They have no mesh to deform, and move rigidly as props do."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ..compat import read_floats
from ..objects import ancestors, current_scene

TYPES = {"CURVE", "CURVES", "SURFACE", "FONT", "POINTCLOUD"}


def attachments_of(parts: Collection[Any]) -> list[Any]:
    """Return those that are below one of the `parts`, grow on one, or are below their armature."""
    candidates = [obj for obj in current_scene().objects if obj.type in TYPES and not obj.library]
    if not candidates:
        return []
    above = {each for obj in parts for each in ancestors(obj)}
    rigs = {obj.find_armature() for obj in parts} | {each for each in above if each.type == "ARMATURE"}
    holders = {*parts, *(rig for rig in rigs if rig and _is_main(rig, parts))}
    own = [obj for obj in candidates if not holders.isdisjoint(ancestors(obj)) or growth_surface(obj) in parts]
    return [obj for obj in own if obj not in above]


def with_attachments(parts: Collection[Any]) -> list[Any]:
    return [*parts, *attachments_of(parts)]


def growth_surface(obj: Any) -> Any:
    """Return the mesh whose deformation hair follows by itself, through the node Deform Curves on Surface."""
    trees = [each.node_group for each in obj.modifiers if each.type == "NODES" and each.node_group]
    return obj.data.surface if obj.type == "CURVES" and any(map(_deforms_on_surface, trees)) else None


def anchor_points(obj: Any) -> np.ndarray:
    """Return the local points (P, 3) by which an object is fixed to the body: hair's roots, or control points."""
    points = np.zeros((0, 3), np.float32)
    if obj.type in ("CURVES", "POINTCLOUD") and (position := obj.data.attributes.get("position")):
        points = read_floats(position.data, "vector")
        if obj.type == "CURVES":
            points = points[[curve.first_point_index for curve in obj.data.curves]]
    elif obj.type in ("CURVE", "SURFACE"):
        points = np.array([point.co[:3] for each in obj.data.splines for point in each.bezier_points or each.points])
    return points if len(points) else np.zeros((1, 3), np.float32)


def _is_main(rig: Any, parts: Collection[Any]) -> bool:
    """A shirt that is a target by itself does not take along the hair of the taller body that it shares a rig with."""
    others = [obj for obj in current_scene().objects if obj.type == "MESH" and obj.find_armature() == rig]
    others = [obj for obj in others if obj not in parts and obj.visible_get()]
    return max((max(obj.dimensions) for obj in others), default=0) <= max(max(obj.dimensions) for obj in parts)


def _deforms_on_surface(tree: Any) -> bool:
    inner = [node.node_tree for node in tree.nodes if getattr(node, "node_tree", None)]
    own = any(node.bl_idname == "GeometryNodeDeformCurvesOnSurface" for node in tree.nodes)
    return own or any(map(_deforms_on_surface, inner))
