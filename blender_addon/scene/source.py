"""Read the source as Blender evaluates it, in world space."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import TransferError
from .compat import mesh_positions
from .masks import read_mask
from .objects import current_scene, evaluated, keeping_frame, mesh_object, stand_in, transformed, triangles

# Modifiers that pose a mesh rather than model it.
POSING = {
    "ARMATURE", "CLOTH", "CORRECTIVE_SMOOTH", "CURVE", "HOOK", "LAPLACIANDEFORM", "LATTICE", "MESH_CACHE",
    "MESH_DEFORM", "SOFT_BODY", "SURFACE_DEFORM", "WARP", "WAVE",
}  # fmt: skip


@dataclass(frozen=True)
class Survey:
    """A few frames (K, V, 3) from across the clip, the triangles, and the rest vertices and mask if any."""

    name: str
    vertices: np.ndarray
    faces: np.ndarray
    rest: np.ndarray | None
    mask: np.ndarray | None


def animated_blocks(obj: Any) -> Iterator[Any]:
    """The data-blocks whose actions can move an object, its armatures first."""
    yield from (each.object for each in obj.modifiers if each.type == "ARMATURE" and each.object)
    if obj.data.shape_keys:
        yield obj.data.shape_keys
    while obj:
        yield obj
        obj = obj.parent


def own_frames(obj: Any) -> tuple[int, int]:
    """The first and last frame of the actions that move an object; the scene's if anything else does."""
    animations = [block.animation_data for block in animated_blocks(obj) if block.animation_data]
    spans = [animation.action.frame_range for animation in animations if animation.action]
    uses_strips = any(each.use_nla and not track.mute for each in animations for track in each.nla_tracks)
    if uses_strips or not spans:
        return current_scene().frame_start, current_scene().frame_end
    # Imported keys sit a rounding error off whole frames.
    return math.floor(min(span[0] for span in spans) + 0.01), math.ceil(max(span[1] for span in spans) - 0.01)


def read_vertices(obj: Any, expected_count: int | None = None) -> np.ndarray:
    """World-space vertices (V, 3) on the current frame."""
    shown = evaluated(obj)
    points = mesh_positions(shown.data)
    if expected_count not in (None, len(points)):
        raise TransferError(
            f"'{obj.name}' has {len(points)} vertices on frame {current_scene().frame_current} but "
            f"{expected_count} on the first; turn off modifiers that rebuild the mesh as it moves"
        )
    return transformed(points, shown.matrix_world)


def read_survey(name: str, frames: list[int], group: str | None) -> Survey:
    obj = mesh_object(name)
    keys = obj.data.shape_keys.key_blocks if obj.data.shape_keys else []
    with keeping_frame() as scene:
        scene.frame_set(frames[0])
        faces, count = triangles(evaluated(obj).data), len(evaluated(obj).data.vertices)
        mask = read_mask(obj, evaluated(obj).data, group)
        placement = obj.matrix_world.copy()
        vertices, key_values = [], []
        for frame in frames:
            scene.frame_set(frame)
            vertices.append(read_vertices(obj, count))
            key_values.append([key.value for key in keys])
        rest = _rest_vertices(obj, np.ptp(key_values, axis=0) > 0)
    placed_rest = transformed(rest, placement) if rest is not None and len(rest) == count else None
    return Survey(f"'{name}'", np.stack(vertices), faces, placed_rest, mask)


def _rest_vertices(obj: Any, moving_keys: np.ndarray) -> np.ndarray | None:
    """The mesh as modelled. Shape keys that hold one value are part of that, as in most character creators."""
    if any(modifier.type == "MESH_SEQUENCE_CACHE" for modifier in obj.modifiers):
        return None  # Its base mesh is just one frame of the cache.
    with stand_in(obj) as copy:
        for modifier in [each for each in copy.modifiers if each.type in POSING]:
            copy.modifiers.remove(modifier)
        for index in np.flatnonzero(moving_keys):
            copy.data.shape_keys.key_blocks[int(index)].mute = True
        return mesh_positions(evaluated(copy).data)
