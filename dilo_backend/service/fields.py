"""Read a request's fields."""

from dataclasses import replace
from typing import Any

import numpy as np

from blender_addon.shared.wire import Message
from dilo_backend.data.hints import Hints
from dilo_backend.data.mesh import Clip, Mesh, no_landmarks
from dilo_backend.data.skin import Skin, skin_weights
from dilo_backend.errors import InputError


def field(request: Message, name: str, kind: type) -> Any:
    if not isinstance(request.get(name), kind):
        raise InputError(f"The request needs '{name}' of type {kind.__name__}")
    return request[name]


def mesh_in(request: Message, side: str) -> Mesh:
    """The "source" or the "target"."""
    vertices, faces = _arrays(request, side)
    mesh = Mesh(vertices, faces, *_extras(request, side))
    return replace(mesh, hints=_hints(request, side, mesh))


def survey_in(request: Message) -> Clip:
    vertices, faces = _arrays(request, "source")
    clip = Clip(vertices, faces, request.get("rest"), *_extras(request, "source"))
    return replace(clip, hints=_hints(request, "source", clip.poses()[0]))


def _arrays(request: Message, side: str) -> tuple[np.ndarray, np.ndarray]:
    return field(request, side, np.ndarray), field(request, f"{side}_faces", np.ndarray)


def _extras(request: Message, side: str) -> tuple[str, np.ndarray, np.ndarray | None]:
    name = str(request.get(f"{side}_name", f"The {side}"))
    return name, request.get(f"{side}_landmarks", no_landmarks()), request.get(f"{side}_mask")


def _hints(request: Message, side: str, mesh: Mesh) -> Hints:
    joints = {}
    if f"{side}_joints" in request:
        names, places = field(request, f"{side}_joint_names", list), field(request, f"{side}_joints", np.ndarray)
        if places.shape != (len(names), 3):
            raise InputError(f"'{side}_joints' needs a point for each of '{side}_joint_names'")
        joints = dict(zip(map(str, names), places, strict=True))
    return Hints(request.get(f"{side}_facing", ""), request.get(f"{side}_up", ""), joints, _skin(request, side, mesh))


def _skin(request: Message, side: str, mesh: Mesh) -> Skin | None:
    if not any(str(key).startswith(f"{side}_skin_") for key in request):
        return None
    names = tuple(map(str, field(request, f"{side}_skin_names", list)))
    parents, joints, bones, weights = (
        field(request, f"{side}_skin_{key}", np.ndarray) for key in ("parents", "joints", "bones", "weights")
    )
    try:
        return Skin(mesh.vertices, mesh.faces, names, parents, joints, skin_weights(bones, weights, len(names)))
    except InputError as problem:
        raise InputError(f"The armature of {mesh.name} cannot be used. {problem}") from problem
