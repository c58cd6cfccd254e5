"""Finding objects again by name, since undo and deletion invalidate references while a transfer runs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ..shared.errors import TransferError
from .compat import corner_vertices, read_integers


def any_object(name: str) -> Any:
    """Return the scene's object of that name, whatever its type."""
    if (found := current_scene().objects.get(name)) is None:
        raise TransferError(f"There is no object '{name}' in the scene")
    return found


def scene_object(name: str, kind: str = "MESH") -> Any:
    """Return the scene's object of that name, which must be a mesh or of another `kind`."""
    if (found := any_object(name)).type != kind:
        raise TransferError(f"'{name}' is not {'a' if kind == 'MESH' else 'an'} {kind.lower()}")
    return found


def settled_object(name: str, kind: str = "MESH") -> Any:
    """Return an object that is not in Edit Mode, where its data would be out of date."""
    found = scene_object(name, kind)
    if found.mode == "EDIT":
        raise TransferError(f"'{name}' is in Edit Mode; switch to Object Mode")
    return found


def mesh_object(name: str) -> Any:
    """Return a mesh object that can be read as Blender shows it. This updates the dependency graph."""
    found = settled_object(name)
    if not evaluated(found).is_evaluated:
        raise TransferError(f"'{name}' is disabled in viewports, so Blender does not animate it; enable it")
    return found


def edited_error(name: str) -> TransferError:
    return TransferError(f"'{name}' was changed during the transfer; run it again")


def current_scene() -> Any:
    return bpy.context.scene


def evaluated(obj: Any) -> Any:
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get())


@contextmanager
def stand_in(obj: Any) -> Iterator[Any]:
    """Yield a throwaway copy to evaluate under other settings; changing the original could clear its caches."""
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


def empties_of(top: Any) -> list[Any]:
    """Return an object and the empties that hang from it by empties alone, each after its parent."""
    return [top, *(each for child in top.children if child.type == "EMPTY" for each in empties_of(child))]


def shape_keys(obj: Any) -> Any:
    """Return an object's shape keys, of which there may be none."""
    return keys.key_blocks if (keys := getattr(obj.data, "shape_keys", None)) else ()


def triangles(mesh: Any) -> np.ndarray:
    """Return the vertex indices (F, 3) of a mesh's triangles.

    Quads are split along their first diagonal, which is quicker than asking Blender, and the same in any pose.
    """
    starts = read_integers(mesh.polygons, "loop_start")
    sizes = np.diff(starts, append=len(mesh.loops))
    if sizes.max(initial=0) > 4 or sizes.min(initial=3) < 3:
        mesh.calc_loop_triangles()
        return read_integers(mesh.loop_triangles, "vertices", 3).reshape(-1, 3)
    halves = starts[:, None, None] + np.array([(0, 1, 2), (0, 2, 3)], np.int32)
    return corner_vertices(mesh)[halves[sizes[:, None] > (2, 3)]]


def transformed(points: np.ndarray, matrix: Any) -> np.ndarray:
    """Return points (V, 3) under an affine matrix (4, 4)."""
    affine = np.array(matrix, np.float32)
    return points if np.array_equal(affine, np.eye(4)) else points @ affine[:3, :3].T + affine[:3, 3]


def keep_modifiers(obj: Any, names: Collection[str]) -> None:
    """Remove all modifiers but the named ones."""
    for modifier in [each for each in obj.modifiers if each.name not in names]:
        obj.modifiers.remove(modifier)
