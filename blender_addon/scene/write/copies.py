"""Add copies of a character that the model has posed or shaped anew. The original is not touched."""

from contextlib import ExitStack
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...motion.props import rigid_motion
from ..compat import clear_shape_keys
from ..objects import current_scene, keep_modifiers, transformed
from ..read.shape import shaping
from ..read.target import Target
from .changes import Transaction, key_basis, set_key
from .own_mesh import apply_mirrors, unshare

# The custom properties that a blend's shape keys follow, in the order of their axes.
SLIDERS = ("Pose", "Shape")
BLEND = "dilo_blend"
# Copies stand in a row, this many of their own widths apart.
SPACING = 1.1


def add_blend(target: Target, grid: np.ndarray) -> str:
    """Add a copy whose two sliders interpolate a grid (P, S, W, 3) of the body's vertices, and return its name."""
    shapes = _with_props(target, grid.reshape(-1, *grid.shape[2:]))
    with Transaction() as undo:
        handle, copies = _copy(target, f"{target.name} Blend", shapes[0], _places(shapes, 1)[0], undo)
        handle[BLEND] = True
        for slider in SLIDERS:
            handle[slider] = 0.0
            handle.id_properties_ui(slider).update(min=0, max=1, subtype="FACTOR")
        handle.update_tag()  # Or the drivers would not find the sliders, and be switched off.
        for (part, columns), obj in zip(target.columns.items(), copies, strict=True):
            basis = key_basis(obj, undo)
            for steps, shape in list(zip(np.ndindex(grid.shape[:2]), shapes, strict=True))[1:]:
                offsets = part.within(shape[columns] - shapes[0, columns])
                _drive(
                    set_key(obj, "Pose {} Shape {}".format(*steps), basis + offsets, undo), handle, steps, grid.shape
                )
    for obj in current_scene().objects:
        obj.select_set(obj == handle)
    bpy.context.view_layer.objects.active = handle  # type: ignore[union-attr]
    return handle.name


def add_samples(target: Target, bodies: np.ndarray) -> None:
    shapes = _with_props(target, bodies)
    with Transaction() as undo:
        for shape, place in zip(shapes, _places(shapes, len(shapes)), strict=True):
            _copy(target, f"{target.name} Sample", shape, place, undo)


def add_plain(shapes: np.ndarray, faces: np.ndarray) -> None:
    """Add a mesh for each of the shapes (T, V, 3), in a row from the 3D cursor."""
    with Transaction() as undo:
        for shape, place in zip(shapes, _places(shapes, len(shapes)), strict=True):
            mesh = bpy.data.meshes.new("Sample")
            mesh.from_pydata((shape - (0, 0, shape[:, 2].min())).tolist(), [], faces.tolist())
            mesh.polygons.foreach_set("use_smooth", np.ones(len(faces), bool))
            _linked(bpy.data.objects.new("Sample", mesh), undo).location = place + current_scene().cursor.location


def _with_props(target: Target, bodies: np.ndarray) -> np.ndarray:
    rest, props = target.shape.vertices, []
    for prop, weights in target.props.items():
        standing = transformed(prop.local.vertices, prop.world)
        props.append([transformed(standing, motion) for motion in rigid_motion(rest, bodies - rest, weights)])
    return np.concatenate([bodies, *props], 1)


def _places(shapes: np.ndarray, count: int) -> np.ndarray:
    return np.outer(1 + np.arange(count), (SPACING * np.ptp(shapes[..., 0]), 0, 0))


def _copy(target: Target, name: str, shape: np.ndarray, place: np.ndarray, undo: ExitStack) -> tuple[Any, list[Any]]:
    """Return a new empty, and under it a copy of each part: with materials and UVs, without rig, keys or animation."""
    handle, copies = _linked(bpy.data.objects.new(name, None), undo), []
    foot = np.append(target.shape.vertices.mean(0)[:2], target.shape.vertices[:, 2].min())
    handle.location, handle.empty_display_size = foot + place, target.height / 4
    for part, columns in target.columns.items():
        obj = _linked(part.found_again().copy(), undo)
        obj.name = f"{name} {part.name}"
        obj.animation_data_clear()
        obj.constraints.clear()
        for note in [each for each in obj.keys() if each.startswith("dilo")]:  # noqa: SIM118
            del obj[note]
        apply_mirrors(obj, undo)
        unshare([obj], undo)
        keep_modifiers(obj, shaping(obj))
        clear_shape_keys(obj)
        obj.show_only_shape_key = False
        obj.data.vertices.foreach_set("co", transformed(shape[columns], part.world.inverted()).ravel())
        obj.data.update()
        obj.parent, obj.parent_type = handle, "OBJECT"
        obj.matrix_parent_inverse = Matrix.Translation((-foot).tolist()) @ part.world @ obj.matrix_basis.inverted()
        copies.append(obj)
    return handle, copies


def _linked(obj: Any, undo: ExitStack) -> Any:
    undo.callback(bpy.data.objects.remove, obj)
    current_scene().collection.objects.link(obj)
    return obj


def _drive(key: Any, handle: Any, steps: tuple[int, ...], counts: tuple[int, ...]) -> None:
    """Drive a key by its bilinear weight. So simple an expression needs no Python, and runs in untrusted files."""
    driver = key.driver_add("value").driver
    for slider in SLIDERS:
        variable = driver.variables.new()
        variable.name = slider
        variable.targets[0].id, variable.targets[0].data_path = handle, f'["{slider}"]'
    tents = zip(SLIDERS, counts, steps, strict=False)
    driver.expression = " * ".join(f"max(0, 1 - abs({name} * {count - 1} - {step}))" for name, count, step in tents)
