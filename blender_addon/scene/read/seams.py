"""Read a mirrored mesh with the topology of its basis, whatever a shape key or a pose does to its seam.

A Mirror modifier merges, and bisects, by position. So the vertex count changes when the seam leaves the plane.
"""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import bpy
import numpy as np
from mathutils.kdtree import KDTree

from ..compat import corner_vertices, mesh_positions, read_floats
from ..objects import keep_modifiers, scene_object, stand_in
from ..write.changes import assign

TAG = "dilo_tag"
# As a share of the mesh's size: far less than an edge, and far more than rounding.
TAG_SIZE = 1e-4
# Mirroring on three axes merges up to eight vertices.
MAX_MERGED = 8


@dataclass(frozen=True)
class _Weld:
    """Each merged vertex is the mean of the unmerged ones `indices` (V, 8) with `weights` (V, 8), plus `offsets`."""

    unmerged_count: int
    indices: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    def __call__(self, unmerged: np.ndarray) -> np.ndarray:
        return np.einsum("vk,vki->vi", self.weights, unmerged[self.indices]) + self.offsets


class Seams:
    """The seams of an object under the named `modifiers`. It holds no reference to Blender's data."""

    def __init__(self, obj: Any, modifiers: Collection[str]) -> None:
        self.name, self.modifiers = obj.name, modifiers
        self.mirrors = [name for name in mirrors(obj) if name in modifiers]
        self.have_opened = False

    def positions(self, obj: Any, graph: Any = None) -> np.ndarray:
        """Return the evaluated local vertices (V, 3) of the object or of a stand-in, with the seams shut."""
        if not self.mirrors:
            return mesh_positions(_evaluated_mesh(obj, graph))
        corners = self._corners
        points = mesh_positions(mesh := _evaluated_mesh(obj, graph))
        if np.array_equal(corner_vertices(mesh), corners):
            return points
        weld = self._weld
        with ExitStack() as undo:
            self.stop_merging(obj, undo)
            unmerged = mesh_positions(_evaluated_mesh(obj, graph))
        self.have_opened = len(unmerged) == weld.unmerged_count
        return weld(unmerged) if self.have_opened else points

    def stop_merging(self, obj: Any, undo: ExitStack) -> None:
        """Turn merging and bisecting off, which gives the same topology in any pose."""
        for modifier in map(obj.modifiers.get, self.mirrors):
            if modifier and (modifier.use_mirror_merge or any(modifier.use_bisect_axis)):
                assign(modifier, "use_mirror_merge", False, undo)
                assign(modifier, "use_bisect_axis", (False, False, False), undo)

    @cached_property
    def _corners(self) -> np.ndarray:
        with stand_in(scene_object(self.name)) as copy:
            show_basis(copy, self.modifiers)
            return corner_vertices(_evaluated_mesh(copy))

    @cached_property
    def _weld(self) -> _Weld:
        """Matches the basis with and without merging. A random tag on each vertex tells coincident ones apart."""
        with stand_in(scene_object(self.name)) as copy:
            show_basis(copy, self.modifiers)
            size = TAG_SIZE * np.ptp(points := mesh_positions(copy.data), axis=0).max()
            tags = np.random.default_rng(0).uniform(-size, size, points.size).astype(np.float32)
            copy.data.attributes.new(TAG, "FLOAT_VECTOR", "POINT").data.foreach_set("vector", tags)
            merged, merged_tags = _tagged(copy)
            self.stop_merging(copy, ExitStack())
            unmerged, unmerged_tags = _tagged(copy)
        tree: Any = KDTree(len(unmerged))
        for index, point in enumerate((unmerged + unmerged_tags).tolist()):
            tree.insert(point, index)
        tree.balance()
        found = [tree.find_n(point, MAX_MERGED) for point in (merged + merged_tags).tolist()]
        indices = np.array([[each[1] for each in near] for near in found])
        # Mirror images of one vertex have the same tag, and are merged if they are about as near as the nearest.
        twins = np.abs(unmerged_tags[indices] - unmerged_tags[indices[:, :1]]).max(2) <= 1e-3 * size
        distances = np.linalg.norm(unmerged[indices] - merged[:, None], axis=2)
        weights = (twins & (distances <= distances[:, :1] + 0.1 * size)).astype(np.float32)
        weights /= weights.sum(1, keepdims=True)
        return _Weld(len(unmerged), indices, weights, merged - np.einsum("vk,vki->vi", weights, unmerged[indices]))


def mirrors(obj: Any) -> list[str]:
    """Return the names of the Mirror modifiers that are on."""
    return [each.name for each in obj.modifiers if each.type == "MIRROR" and each.show_viewport]


def show_basis(copy: Any, modifiers: Collection[str]) -> None:
    """Have a stand-in show its basis shape, under only the named modifiers."""
    keep_modifiers(copy, modifiers)
    copy.show_only_shape_key, copy.active_shape_key_index = True, 0


def _evaluated_mesh(obj: Any, graph: Any = None) -> Any:
    if graph:
        graph.update()
    return obj.evaluated_get(graph or bpy.context.evaluated_depsgraph_get()).data


def _tagged(copy: Any) -> tuple[np.ndarray, np.ndarray]:
    """A modifier that rebuilds the mesh drops the tags."""
    points, tags = mesh_positions(mesh := _evaluated_mesh(copy)), mesh.attributes.get(TAG)
    return points, read_floats(tags.data, "vector") if tags else np.zeros_like(points)
