"""Read a request's fields."""

from typing import Any

import numpy as np

from blender_addon.shared.wire import Message
from dilo_backend.data.hints import Hints
from dilo_backend.data.mesh import Clip, Mesh, no_landmarks
from dilo_backend.errors import InputError


def field(request: Message, name: str, kind: type) -> Any:
    if not isinstance(request.get(name), kind):
        raise InputError(f"The request needs '{name}' of type {kind.__name__}")
    return request[name]


def mesh_in(request: Message, side: str) -> Mesh:
    """The "source" or the "target"."""
    vertices, faces = _arrays(request, side)
    return Mesh(vertices, faces, *_extras(request, side), hints=_hints(request, side))


def survey_in(request: Message) -> Clip:
    vertices, faces = _arrays(request, "source")
    return Clip(vertices, faces, request.get("rest"), *_extras(request, "source"), hints=_hints(request, "source"))


def _arrays(request: Message, side: str) -> tuple[np.ndarray, np.ndarray]:
    return field(request, side, np.ndarray), field(request, f"{side}_faces", np.ndarray)


def _extras(request: Message, side: str) -> tuple[str, np.ndarray, np.ndarray | None]:
    name = str(request.get(f"{side}_name", f"The {side}"))
    return name, request.get(f"{side}_landmarks", no_landmarks()), request.get(f"{side}_mask")


def _hints(request: Message, side: str) -> Hints:
    joints = {}
    if f"{side}_joints" in request:
        names, places = field(request, f"{side}_joint_names", list), field(request, f"{side}_joints", np.ndarray)
        if places.shape != (len(names), 3):
            raise InputError(f"'{side}_joints' needs a point for each of '{side}_joint_names'")
        joints = dict(zip(map(str, names), places, strict=True))
    return Hints(request.get(f"{side}_facing", ""), request.get(f"{side}_up", ""), joints)
