"""What the user marks on a character: numbered places, which match those of another, and its joints."""

from typing import Any

import numpy as np

from .compat import mesh_positions
from .notes import notes, read_versioned, write_versioned

PROPERTY, JOINTS = "dilo_landmarks", "dilo_joints"
FORMAT_VERSION = 1
# Joints are stored with about this many of the mesh's vertices, which tell later whether a transform was applied.
ANCHORS = 32


def stored_landmarks(obj: Any) -> list[dict[str, Any]]:
    """Return each landmark's `number`, its local rest `place`, which outlasts edits, and the `vertex` to draw it at."""
    return read_versioned(obj, PROPERTY, FORMAT_VERSION).get("marks", [])


def store_landmarks(obj: Any, marks: list[dict[str, Any]]) -> None:
    write_versioned(obj, PROPERTY, FORMAT_VERSION, {"marks": marks})


def read_landmarks(obj: Any, vertices: np.ndarray) -> dict[int, int]:
    """Return the index of the nearest of the local `vertices` (V, 3) to each landmark, by its number."""
    marks = stored_landmarks(obj) if len(vertices) else []
    return {mark["number"]: int(np.square(vertices - mark["place"]).sum(1).argmin()) for mark in marks}


def has_joints(obj: Any) -> bool:
    return JOINTS in notes(obj)


def store_joints(obj: Any, joints: dict[str, np.ndarray]) -> None:
    """Keep a character's confirmed joints on one of its meshes, in that one's local space; or remove them."""
    fields = {"names": list(joints), "places": np.ravel(list(joints.values())).tolist()}
    anchors = {"count": len(obj.data.vertices), "anchors": _anchors(obj).ravel().tolist()}
    write_versioned(obj, JOINTS, FORMAT_VERSION, fields | anchors if joints else {})


def read_joints(obj: Any) -> dict[str, np.ndarray]:
    """Return the local places (3,) of the confirmed joints. They follow a mesh that was moved or scaled as a whole."""
    if not (stored := read_versioned(obj, JOINTS, FORMAT_VERSION)):
        return {}
    places, before = (np.reshape(stored[key], (-1, 3)) for key in ("places", "anchors"))
    if stored["count"] == len(obj.data.vertices):
        affine = np.linalg.lstsq(np.insert(before, 3, 1, 1), _anchors(obj) - before, rcond=None)[0]
        places = places + np.insert(places, 3, 1, 1) @ affine
    return dict(zip(stored["names"], places, strict=True))


def _anchors(obj: Any) -> np.ndarray:
    return mesh_positions(obj.data)[:: len(obj.data.vertices) // ANCHORS + 1].astype(float)
