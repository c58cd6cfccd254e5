"""Finding objects again by name, since undo and deletion invalidate references while a transfer runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ..shared.errors import TransferError
from .compat import corner_vertices, read_integers


def scene_object(name: str) -> Any:
    found = current_scene().objects.get(name)
    if found is None:
        raise TransferError(f"There is no object '{name}' in the scene")
    if found.type != "MESH":
        raise TransferError(f"'{name}' is not a mesh")
    return found


def settled_object(name: str) -> Any:
    found = scene_object(name)
    if found.mode == "EDIT":
        raise TransferError(f"'{name}' is in Edit Mode; switch to Object Mode")
    return found


def mesh_object(name: str) -> Any:
    """An object whose mesh can be read as Blender shows it. This brings the scene up to date."""
    found = settled_object(name)
    if not evaluated(found).is_evaluated:
        raise TransferError(f"'{name}' is disabled in viewports, so Blender does not animate it; enable it")
    return found


def current_scene() -> Any:
    return bpy.context.scene


def evaluated(obj: Any) -> Any:
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get())


@contextmanager
def keeping_frame() -> Iterator[Any]:
    """Yield the scene, and afterwards return it to the frame that the user was on."""
    scene = current_scene()
    frame, subframe = scene.frame_current, scene.frame_subframe
    try:
        yield scene
    finally:
        show_frame(frame, subframe)


def show_frame(frame: int, subframe: float = 0) -> None:
    """Setting the frame that is shown already would discard poses that are not keyed."""
    if (current_scene().frame_current, current_scene().frame_subframe) != (frame, subframe):
        current_scene().frame_set(frame, subframe=subframe)


@contextmanager
def stand_in(obj: Any) -> Iterator[Any]:
    """A throwaway copy to evaluate under other settings; changing the original could clear its caches."""
    copy, mesh = obj.copy(), obj.data.copy()
    try:
        copy.data = mesh
        copy.animation_data_clear()
        if mesh.shape_keys:
            mesh.shape_keys.animation_data_clear()
        copy.show_only_shape_key = False
        current_scene().collection.objects.link(copy)
        yield copy
    finally:
        bpy.data.objects.remove(copy)
        bpy.data.meshes.remove(mesh)


def ancestors(obj: Any) -> Iterator[Any]:
    while obj := obj.parent:
        yield obj


def shape_keys(obj: Any) -> Any:
    """An object's shape keys, of which there may be none."""
    return obj.data.shape_keys.key_blocks if obj.data.shape_keys else ()


def triangles(mesh: Any) -> np.ndarray:
    """Quads are split along their first diagonal, which is quicker than asking Blender, and alike in any pose."""
    starts = read_integers(mesh.polygons, "loop_start")
    sizes = np.diff(starts, append=len(mesh.loops))
    if sizes.max(initial=0) > 4 or sizes.min(initial=3) < 3:
        mesh.calc_loop_triangles()
        return read_integers(mesh.loop_triangles, "vertices", 3).reshape(-1, 3)
    halves = starts[:, None, None] + np.array([(0, 1, 2), (0, 2, 3)], np.int32)
    return corner_vertices(mesh)[halves[sizes[:, None] > (2, 3)]]


def transformed(points: np.ndarray, matrix: Any) -> np.ndarray:
    affine = np.array(matrix, np.float32)
    return points if np.array_equal(affine, np.eye(4)) else points @ affine[:3, :3].T + affine[:3, 3]
