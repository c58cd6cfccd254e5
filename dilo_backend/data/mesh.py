"""The meshes that cross module boundaries, checked once when they are made."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from blender_addon.shared.limits import check_size
from dilo_backend.data.hints import NO_HINTS, Hints
from dilo_backend.errors import InputError

# The name of the pose that a set of expressions is measured from.
NEUTRAL = "neutral"
DEFAULT_RATE = 24.0
# Far beyond any scene either way, and the square of an area is still a float32.
MIN_REACH, MAX_REACH = 1e-8, 1e9


def no_landmarks() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Mesh:
    """Vertices (V, 3) and triangles (F, 3), of which a point cloud has none. Errors call the mesh by `name`.

    `landmarks` (L,) are vertices that match, in order, those of the other mesh in a transfer. `mask` (V,)
    is how much each vertex takes part in one, from 0 to 1.
    """

    vertices: np.ndarray
    faces: np.ndarray
    name: str = "mesh"
    landmarks: np.ndarray = field(default_factory=no_landmarks)
    mask: np.ndarray | None = None
    hints: Hints = NO_HINTS

    def __post_init__(self) -> None:
        object.__setattr__(self, "vertices", checked_vertices(self.vertices, 2, self.name))
        object.__setattr__(self, "faces", _checked_faces(self.faces, len(self.vertices), self.name))
        object.__setattr__(self, "landmarks", _checked_landmarks(self.landmarks, len(self.vertices), self.name))
        object.__setattr__(self, "mask", _checked_mask(self.mask, len(self.vertices), self.name))
        if (skin := self.hints.skin) and len(skin.vertices) != len(self.vertices):
            raise InputError(f"{self.name} has {len(self.vertices)} vertices, but its skin has {len(skin.vertices)}")

    @cached_property
    def used(self) -> np.ndarray:
        """Marks the vertices (V,) that belong to a face."""
        return np.bincount(self.faces.ravel(), minlength=len(self.vertices)) > 0

    @cached_property
    def topology(self) -> str:
        """A digest that is equal for meshes with the same vertex count and triangles."""
        return f"{len(self.vertices)}-{hashlib.sha256(self.faces.tobytes()).hexdigest()}"

    def check_surface(self) -> None:
        if not len(self.faces):
            raise InputError(f"{self.name} has no faces, and a transfer needs a surface")
        # In pieces, as the first nearly always settles it.
        sides = (np.diff(self.vertices[some], axis=1) for some in np.array_split(self.faces, 64))
        if not any(np.cross(each[:, 0], each[:, 1]).any() for each in sides):
            raise InputError(f"{self.name} has no surface: all its faces have zero area")


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames (T, V, 3) of one topology, and its rest vertices (V, 3) where they are known.

    `names` has one text for each frame, or none. Named frames are a set of shape keys. `rate` is the frames to a
    second. `hints` are about the rest mesh, or else the first frame.
    """

    vertices: np.ndarray
    faces: np.ndarray
    rest: np.ndarray | None = None
    name: str = "clip"
    landmarks: np.ndarray = field(default_factory=no_landmarks)
    mask: np.ndarray | None = None
    names: tuple[str, ...] = ()
    hints: Hints = NO_HINTS
    rate: float = DEFAULT_RATE

    def __post_init__(self) -> None:
        object.__setattr__(self, "vertices", checked_vertices(self.vertices, 3, self.name))
        count = self.vertices.shape[1]
        object.__setattr__(self, "faces", _checked_faces(self.faces, count, self.name))
        object.__setattr__(self, "landmarks", _checked_landmarks(self.landmarks, count, self.name))
        object.__setattr__(self, "mask", _checked_mask(self.mask, count, self.name))
        if not 0 < self.rate < np.inf:
            raise InputError(f"{self.name} needs a rate above 0 frames a second, not {self.rate}")
        if len(self.names) not in (0, len(self.vertices)):
            raise InputError(f"{self.name} has {len(self.vertices)} frames but {len(self.names)} names")
        if self.rest is not None:
            rest = checked_vertices(self.rest, 2, f"{self.name} (rest)")
            if len(rest) != count:
                raise InputError(f"{self.name} has {count} vertices in its frames but {len(rest)} at rest")
            object.__setattr__(self, "rest", rest)

    @property
    def times(self) -> np.ndarray:
        """When each frame (T,) is, in seconds."""
        return np.arange(len(self.vertices)) / self.rate

    def frame(self, index: int) -> Mesh:
        return Mesh(self.vertices[index], self.faces, self.name, self.landmarks, self.mask, self.hints)

    def poses(self) -> list[Mesh]:
        """What may be registered: the rest mesh, or else any frame."""
        poses = self.vertices if self.rest is None else [self.rest]
        return [Mesh(vertices, self.faces, self.name, self.landmarks, self.mask, self.hints) for vertices in poses]

    def check_topology(self, other: Mesh) -> None:
        if self.vertices.shape[1] != len(other.vertices) or not np.array_equal(self.faces, other.faces):
            raise InputError(
                f"{self.name} ({self.vertices.shape[1]} vertices) does not have the vertices and faces of "
                f"{other.name} ({len(other.vertices)}); export them all from one mesh, in one vertex order"
            )


def checked_vertices(vertices: np.ndarray, dimensions: int, name: str) -> np.ndarray:
    """Finite float32 coordinates: one mesh's with two dimensions, a clip's with three."""
    array = _array(vertices, name)
    if array.size == 0:
        raise InputError(f"{name} has no vertices")
    if array.ndim != dimensions or array.shape[-1] != 3 or array.dtype.kind not in "fiu":
        expected = "(vertices, 3)" if dimensions == 2 else "(frames, vertices, 3)"
        raise InputError(f"{name} needs numbers of shape {expected}, not {array.dtype} {array.shape}")
    check_size(name, InputError, vertices=array.shape[-2], frames=len(array) if dimensions == 3 else 1)
    reach = np.abs(np.array([array.min(), array.max()], float)).max()
    if not np.isfinite(reach):
        raise InputError(f"{name} has NaN or infinite coordinates")
    if reach and not MIN_REACH <= reach <= MAX_REACH:
        raise InputError(
            f"{name} reaches {reach:.3g} from the origin; scale it to between {MIN_REACH:g} and {MAX_REACH:g}"
        )
    return np.require(array, np.float32, ["C", "W"])


def _array(values: object, name: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as problem:
        raise InputError(f"{name} has rows of different lengths") from problem


def _checked_faces(faces: np.ndarray, vertex_count: int, name: str) -> np.ndarray:
    array = _array(faces, name)
    if array.size == 0:
        return np.zeros((0, 3), np.int64)
    if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iu":
        raise InputError(f"{name} needs integer faces of shape (triangles, 3), not {array.dtype} {array.shape}")
    check_size(name, InputError, triangles=len(array))
    if array.min() < 0 or array.max() >= vertex_count:
        raise InputError(f"{name} has faces that point outside its {vertex_count} vertices")
    return np.require(array, np.int64, ["C", "W"])


def _checked_landmarks(landmarks: np.ndarray, vertex_count: int, name: str) -> np.ndarray:
    array = _array(landmarks, name)
    if array.size == 0:
        return no_landmarks()
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise InputError(f"{name} needs a list of vertex numbers as landmarks, not {array.dtype} {array.shape}")
    if ((array < 0) | (array >= vertex_count)).any():
        raise InputError(f"{name} has landmarks outside its vertices 0 to {vertex_count - 1}")
    return array.astype(np.int64)


def _checked_mask(mask: np.ndarray | None, vertex_count: int, name: str) -> np.ndarray | None:
    if mask is None:
        return None
    array = _array(mask, name)
    if array.shape != (vertex_count,) or array.dtype.kind not in "fiub" or not ((array >= 0) & (array <= 1)).all():
        raise InputError(f"{name} needs a mask of one weight from 0 to 1 for each of its {vertex_count} vertices")
    if not array.any():
        raise InputError(f"{name} has an empty mask, so nothing would move")
    return array.astype(np.float32)
