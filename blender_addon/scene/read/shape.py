"""Read objects as they were modelled, and join a character's into the one mesh that the backend takes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mathutils import Matrix

from ...motion.skin import Skin
from ...shared.errors import TransferError
from ...shared.limits import check_size
from ..compat import key_positions, mesh_positions
from ..landmarks import read_joints, read_landmarks
from ..objects import evaluated, keep_modifiers, shape_keys, stand_in, transformed, triangles
from .masks import check_mask, read_mask
from .seams import Seams, show_basis

# Modifiers that pose a mesh rather than model it.
POSING = {
    "ARMATURE", "CLOTH", "CORRECTIVE_SMOOTH", "CURVE", "HOOK", "LAPLACIANDEFORM", "LATTICE", "MESH_CACHE",
    "MESH_DEFORM", "SOFT_BODY", "SURFACE_DEFORM", "WARP", "WAVE",
}  # fmt: skip


@dataclass(frozen=True)
class Rig:
    """The bones that a mesh has, each after its parent, with their `joints` (J, 3) in the mesh's space."""

    names: tuple[str, ...]
    parents: np.ndarray
    joints: np.ndarray
    skin: Skin


@dataclass(frozen=True)
class Shape:
    """Vertices (V, 3), triangles (F, 3), a mask (V,) if any, and the vertex that each numbered landmark is on.

    `joints` are the places (3,) that the user has confirmed, by bone. A whole character may be bound by its `rig`.
    """

    vertices: np.ndarray
    faces: np.ndarray
    mask: np.ndarray | None
    landmarks: dict[int, int]
    joints: dict[str, np.ndarray] = field(default_factory=dict)
    rig: Rig | None = None

    def placed(self, world: Matrix) -> "Shape":
        faces = self.faces[:, ::-1] if world.is_negative else self.faces
        joints = {name: transformed(place, world) for name, place in self.joints.items()}
        return Shape(transformed(self.vertices, world), faces, self.mask, self.landmarks, joints)


@dataclass(frozen=True)
class Survey:
    """Sample frames (K, V, 3) from across a source's clip, and its `shape`: `at_rest`, or else on the first frame.

    A source that is read as its bones has their weights as its `skin`.
    """

    name: str
    vertices: np.ndarray
    shape: Shape
    at_rest: bool = True
    skin: Skin | None = None


def shape_of(obj: Any, mesh: Any, group: str | None, vertices: np.ndarray | None = None) -> Shape:
    """Return the local shape of `mesh`, which is the object's own or an evaluated one, or it with other `vertices`."""
    check_size(f"'{obj.name}'", TransferError, vertices=len(mesh.vertices))
    vertices = mesh_positions(mesh) if vertices is None else vertices
    marks = read_landmarks(obj, vertices), read_joints(obj)
    return Shape(vertices, triangles(mesh), read_mask(obj, mesh, group), *marks)


def modelled(obj: Any, modifiers: Collection[str], without: Collection[str], group: str | None = None) -> Shape:
    """Return an object's local shape under only the named `modifiers`, and `without` the named shape keys."""
    keys, relative = shape_keys(obj), not obj.data.shape_keys or obj.data.shape_keys.use_relative
    if (
        relative
        and not modifiers
        and not any(key.value and not key.mute and key.name not in without for key in keys[1:])
    ):
        # Copying a mesh with hundreds of keys would take far longer than all else here.
        return shape_of(obj, obj.data, group, key_positions(keys[0]) if keys else None)
    with stand_in(obj) as copy:
        keep_modifiers(copy, modifiers)
        for key in shape_keys(copy)[1:]:
            key.mute |= key.name in without
        if not (keys and (seams := Seams(obj, modifiers)).mirrors):
            return shape_of(obj, evaluated(copy).data, group)
        vertices = seams.positions(copy)
        show_basis(copy, modifiers)
        basis = evaluated(copy).data
        return shape_of(obj, basis, group, vertices if len(vertices) == len(basis.vertices) else None)


def shaping(obj: Any) -> list[str]:
    """Return the names of the modifiers that model an object rather than pose it."""
    return [each.name for each in obj.modifiers if each.show_viewport and each.type not in POSING]


def joined(name: str, shapes: Sequence[Shape], group: str | None) -> Shape:
    """Return the shapes of the character `name` as one, with their vertices in a row."""
    starts = np.cumsum([0, *(len(shape.vertices) for shape in shapes)]).tolist()
    placed = list(zip(shapes, starts, strict=False))
    check_size(f"'{name}'", TransferError, vertices=starts[-1])
    check_mask(name, [shape.mask for shape in shapes], group)
    masks = [np.zeros(len(shape.vertices), np.float32) if shape.mask is None else shape.mask for shape in shapes]
    return Shape(
        np.concatenate([shape.vertices for shape in shapes]),
        np.concatenate([shape.faces + start for shape, start in placed]),
        None if group is None else np.concatenate(masks),
        {number: vertex + start for shape, start in placed for number, vertex in shape.landmarks.items()},
        {bone: place for shape in shapes for bone, place in shape.joints.items()},
    )
