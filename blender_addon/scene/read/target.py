"""Read a target: its rest shape, which new shape keys add to, and the transforms of its objects."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from mathutils import Matrix

from ...motion.props import contact_weights
from ...shared.errors import TransferError
from ..characters import meshes_of, props_among
from ..compat import key_positions, mesh_positions
from ..objects import any_object, edited_error, mesh_object, shape_keys, transformed
from ..ownership.provenance import user_paths
from ..ownership.rigs import has_result_rig
from ..ownership.shape_keys import animated_keys, transferred_keys
from ..playback import DELTA_PATHS, SCALE_PATHS, TRANSFORM_PATHS, animated_paths
from ..request import Character
from .attachments import anchor_points, attachments_of, growth_surface
from .placement import Mount, Placer, riding, scaling
from .seams import mirrors
from .shape import Shape, joined, modelled

# Fewer vertices than this do not show how a bone turns.
MIN_BONE_VERTICES = 4
NO_MESH = Shape(np.zeros((0, 3), np.float32), np.zeros((0, 3), np.int32), None, {})


@dataclass(frozen=True, eq=False)
class Part:
    """One of a target's objects, at rest.

    local: its mesh with its own shape keys mixed in, mirrored, and under no other modifier. A curve's is empty.
    pivot: the local point (3,) that is placed exactly if the object cannot follow a shear.
    space, basis: their product is its world matrix. `offset` is the last factor of `space`, from its constraints.
    leader: the nearest part above it. `mount` is how to parent it so that only that part, or the rig, moves it.
    layers: the values of its animated scale and shape keys, by data-block and data path. They play on top of a result.
    """

    name: str
    local: Shape
    pivot: np.ndarray
    space: Matrix
    offset: Matrix
    basis: Matrix
    scale: tuple[float, ...]
    leader: str | None
    mount: Mount | None
    layers: dict[str, dict[str, Any]]
    is_mesh: bool
    signature: int

    @property
    def world(self) -> Matrix:
        return self.space @ self.basis

    @property
    def standing(self) -> np.ndarray:
        """The world-space vertices (V, 3), or else the pivot."""
        return transformed(self.local.vertices if self.is_mesh else self.pivot[None], self.world)

    def within(self, offsets: np.ndarray) -> np.ndarray:
        """Return world-space offsets (..., 3) in the object's local space."""
        inverse = np.array(self.world.to_3x3().inverted(), np.float32)
        return offsets if np.array_equal(inverse, np.eye(3)) else offsets @ inverse.T

    def found_again(self) -> Any:
        """Return the object, which must not have been edited since it was read."""
        obj = (mesh_object if self.is_mesh else any_object)(self.name)
        if _signature(obj) != self.signature:
            raise edited_error(self.name)
        return obj


@dataclass(frozen=True, eq=False)
class Target:
    """The `body` goes to the backend as one world-space `shape`.

    Each of the `props` moves rigidly with the body's vertices that its weights (W,) pick, or without weights with the
    body's root motion.
    """

    name: str
    body: list[Part]
    shape: Shape
    props: dict[Part, np.ndarray | None]

    @cached_property
    def columns(self) -> dict[Part, slice]:
        """Return where each part's vertices are among all: the body's first, then the props'."""
        parts = [*self.body, *self.props]
        ends = np.cumsum([len(part.local.vertices) for part in parts]).tolist()
        return {part: slice(end - len(part.local.vertices), end) for part, end in zip(parts, ends, strict=True)}

    @property
    def main(self) -> Part:
        """The body's part with the most vertices."""
        return max(self.body, key=lambda part: len(part.local.vertices))

    @property
    def vertex_count(self) -> int:
        return sum(len(part.local.vertices) for part in self.columns)

    @cached_property
    def height(self) -> float:
        return float(np.ptp(self.shape.vertices[:, 2]))


def read_key_target(character: Character, group: str | None, replaced: Collection[str]) -> Target:
    """Return a character at rest: without the keys that are to be `replaced`, and any that are animated or driven."""
    animated = (animated_keys(mesh_object(name)) for name in character.parts)
    return read_target(character, group, set(replaced).union(*animated))


def read_target(
    character: Character, group: str | None, without: Collection[str] = (), dressed: bool = False
) -> Target:
    """Return a character at rest, `without` some shape keys. If `dressed`, its curves and hair count as props."""
    meshes = list(map(mesh_object, meshes_of(character)))
    attached = list(filter(_needs_keyframes, attachments_of(meshes))) if dressed else []
    placer, props = Placer([*meshes, *attached]), props_among(meshes) | {obj.name for obj in attached}
    parts = {obj.name: _read_part(obj, placer, group, without) for obj in (*meshes, *attached)}
    body = [part for part in parts.values() if part.name not in props]
    shape = joined(character.name, [part.local.placed(part.world) for part in body], group)

    def weights(prop: Part) -> np.ndarray | None:
        if not prop.is_mesh and growth_surface(any_object(prop.name)):
            return None
        if not prop.is_mesh and prop.leader in props:
            return weights(parts[str(prop.leader)])
        return _prop_weights(prop, body, shape)

    return Target(character.name, body, shape, {part: weights(part) for part in parts.values() if part.name in props})


def _needs_keyframes(attachment: Any) -> bool:
    """Hair that is a child of the surface that deforms it follows by itself."""
    follows = attachment.parent and attachment.parent == growth_surface(attachment)
    return bool(attachment.matrix_basis.determinant()) and not (follows and attachment.parent_type == "OBJECT")


def _read_part(obj: Any, placer: Placer, group: str | None, without: Collection[str]) -> Part:
    layers = {"": {path: getattr(obj, path)[:] for path in animated_paths(obj) & SCALE_PATHS}}
    if obj.type == "MESH":
        _check_mesh(obj)
        left_out = {*transferred_keys(obj), *without}
        local, pivot = modelled(obj, mirrors(obj), left_out, group), np.zeros(3)
        layers["data.shape_keys"] = _key_layers(obj, left_out)
    else:
        local, pivot = NO_MESH, anchor_points(obj).mean(0)
    leader = placer.leader(obj)
    return Part(
        name=obj.name,
        local=local,
        pivot=pivot,
        space=placer.space(obj),
        offset=placer.offset(obj),
        basis=placer.basis(obj),
        scale=tuple(np.diag(np.array(scaling(obj)))[:3]),
        leader=leader and leader.name,
        mount=placer.mount(obj),
        layers=layers,
        is_mesh=obj.type == "MESH",
        signature=_signature(obj),
    )


def _check_mesh(obj: Any) -> None:
    if obj.library:
        raise TransferError(f"'{obj.name}' is linked from another file; use Object > Library Override > Make on it")
    if obj.data.shape_keys and not obj.data.shape_keys.use_relative:
        raise TransferError(f"'{obj.name}' has absolute shape keys, which cannot be mixed with new ones")
    if not obj.matrix_world.determinant():
        raise TransferError(f"'{obj.name}' is scaled to zero")


def _key_layers(obj: Any, left_out: Collection[str]) -> dict[str, Any]:
    paths, layers = user_paths(obj.data.shape_keys), dict[str, Any]()
    for key in shape_keys(obj) if paths else ():
        values = {"value": 0.0 if key.name in left_out else key.value, "mute": key.mute}
        layers |= {path: value for name, value in values.items() if (path := key.path_from_id(name)) in paths}
    return layers


def _signature(obj: Any) -> int:
    """Return a hash that changes when the user edits, moves or re-parents an object, but not with the frame."""
    placed = animated_paths(obj).isdisjoint(TRANSFORM_PATHS | DELTA_PATHS | SCALE_PATHS)
    # A target is read both with and without an earlier transfer's armature.
    parenting = () if has_result_rig(obj) else (obj.parent and obj.parent.name, obj.parent_bone)
    placement = obj.matrix_basis.copy().freeze() if placed else None, *parenting
    if obj.type != "MESH":
        return hash(placement)
    animated = animated_keys(obj)
    still = [key for key in shape_keys(obj) if key.name not in animated]
    keys = [(key.value, key.mute, key_positions(key).tobytes()) for at, key in enumerate(still) if key.value or not at]
    return hash((placement, mesh_positions(obj.data).tobytes(), len(obj.data.loops), *mirrors(obj), *keys))


def _prop_weights(prop: Part, body: list[Part], shape: Shape) -> np.ndarray:
    """Return the skin weights (W,) of the bone that carries a prop, or of the nearest above it that has any.

    Without such a bone, they pick the vertices that the prop touches.
    """
    obj = any_object(prop.name)
    if rides := riding(obj):
        bone = rides[0].data.bones.get(rides[1])
        for name in [each.name for each in (bone, *bone.parent_recursive)] if bone else ():
            weights = np.concatenate([_skin_weights(part, name) for part in body])
            if (weights > weights.max() / 2).sum() >= MIN_BONE_VERTICES:
                return weights
    points = prop.local.vertices if prop.is_mesh else anchor_points(obj)
    return contact_weights(shape.vertices, transformed(points, prop.world))


def _skin_weights(part: Part, bone: str) -> np.ndarray:
    obj = mesh_object(part.name)
    weights = modelled(obj, mirrors(obj), (), bone).mask if bone in obj.vertex_groups else None
    return np.zeros(len(part.local.vertices), np.float32) if weights is None else weights
