"""What each request does. docs/protocol.md lists their fields."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from blender_addon.link.wire import Message
from dilo_backend.data.mesh import Clip, Mesh, checked_vertices, no_landmarks
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model, best_device
from dilo_backend.model.storage import DEFAULT_MODEL
from dilo_backend.transfer.pipeline import Transfer
from dilo_backend.transfer.registration import Registration
from dilo_backend.transfer.route import AUTO, loaded_model, register_poses, routes_for

# Enough for a few characters tried with clip after clip.
CACHED_REGISTRATIONS = 8


class Operations:
    def __init__(self, models: dict[str, Model]) -> None:
        self._models = models
        self._registrations: dict[tuple[object, ...], Registration] = {}

    def hello(self) -> Message:
        return {"release": version("dilo-blender"), "device": str(best_device())}

    def models(self) -> Message:
        return {"models": [{"name": name, **asdict(model.size)} for name, model in self._models.items()]}

    def encode(self, request: Message) -> Message:
        mesh = Mesh(field(request, "vertices", np.ndarray), field(request, "faces", np.ndarray), "The mesh")
        registration = self._registered(self._model(request), [mesh])
        deformation, shape = (
            codes[0].cpu().numpy() for codes in (registration.fit.deformation, registration.fit.shape)
        )
        return {"deformation": deformation, "shape": shape, "misfit": registration.misfit}

    def decode(self, request: Message) -> Message:
        model = self._model(request)
        codes = []
        for name, size in (("deformation", model.size.deformation_size), ("shape", model.size.shape_size)):
            code = field(request, name, np.ndarray)
            if code.shape != (size,) or not np.isfinite(code).all():
                raise InputError(f"'{name}' must be {size} finite numbers for the '{model.name}' model")
            codes.append(model.tensor(code.copy())[None])
        with torch.no_grad():
            return {"vertices": model.generator(*codes)[0].cpu().numpy(), "faces": model.template.faces}

    def bind(self, request: Message, report: Callable[[str], None]) -> Transfer:
        def registered(model: Model, poses: list[Mesh]) -> Registration:
            report(f"Fitting {poses[0].name}")
            return self._registered(model, poses)

        source, source_faces, target, target_faces = (
            field(request, name, np.ndarray) for name in ("source", "source_faces", "target", "target_faces")
        )
        source_labels, target_labels = (
            (str(request.get(f"{side}_name", f"The {side}")), request.get(f"{side}_landmarks", no_landmarks()))
            for side in ("source", "target")
        )
        survey = Clip(source, source_faces, request.get("rest"), *source_labels)
        routes = routes_for(str(request.get("model", AUTO)), self._models)
        return Transfer(routes, survey, Mesh(target, target_faces, *target_labels), registered)

    def frames(self, request: Message, transfer: Transfer) -> Message:
        motion = transfer(checked_vertices(field(request, "vertices", np.ndarray), 3, transfer.source_name))
        return {"deformed": motion.deformed, "root": motion.root}

    def _model(self, request: Message) -> Model:
        return loaded_model(str(request.get("model", DEFAULT_MODEL)), self._models)

    def _registered(self, model: Model, poses: list[Mesh]) -> Registration:
        """A registration, cached by content; the one used longest ago makes room."""
        content = hashlib.sha256(np.stack([pose.vertices for pose in poses]).data).digest()
        key = model.name, poses[0].name, poses[0].topology, poses[0].landmarks.tobytes(), content
        known = key in self._registrations
        self._registrations[key] = self._registrations.pop(key) if known else register_poses(model, poses)
        if len(self._registrations) > CACHED_REGISTRATIONS:
            del self._registrations[next(iter(self._registrations))]
        return self._registrations[key]


def field(request: Message, name: str, kind: type) -> Any:
    if not isinstance(request.get(name), kind):
        raise InputError(f"The request needs '{name}' of type {kind.__name__}")
    return request[name]
