"""What each request does. docs/protocol.md lists their fields."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from numbers import Real

import numpy as np
import torch

from blender_addon.shared.wire import FACE_MODEL, Message
from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Mesh, checked_vertices
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model, best_device
from dilo_backend.model.storage import DEFAULT_MODEL
from dilo_backend.registration.meshes import registration_of
from dilo_backend.service.explore import attention, blend, sample
from dilo_backend.service.fields import field, mesh_in, survey_in
from dilo_backend.service.models import digest
from dilo_backend.service.source_bones import SourceBones
from dilo_backend.threads import sparing_a_core
from dilo_backend.transfer.armature import Armature
from dilo_backend.transfer.outputs import output_arrays
from dilo_backend.transfer.pipeline import Options, Transfer, expressions
from dilo_backend.transfer.pipeline import transfer as transfer_clip
from dilo_backend.transfer.preview import match_colours
from dilo_backend.transfer.result import Motion
from dilo_backend.transfer.rig_only import rig
from dilo_backend.transfer.route import AUTO, NO_MODEL, loaded_model, routes_for


class Operations:
    def __init__(self, shipped: list[Model], own: list[Model]) -> None:
        """Where names clash, the last of the user's `own` models counts."""
        self._shipped = {model.name: model for model in shipped}
        self._models = self._shipped | {model.name: model for model in own}
        self._cache = Cache()
        # The requests that need no job, by their `op`.
        self.single: dict[str, Callable[[Message], Message]] = {
            each.__name__: each
            for each in (self.encode, self.decode, self.expressions, self.preview, self.rig, self.transfer)
        } | {each.__name__: partial(self._with_model, each) for each in (blend, sample, attention)}

    def hello(self) -> Message:
        return {
            "release": version("dilo-blender"),
            "device": str(best_device()),
            "shipped": [AUTO, NO_MODEL, *self._shipped],
        }

    def models(self) -> Message:
        named = self._models.items()
        return {"models": [{"name": name, "digest": digest(model), **asdict(model.size)} for name, model in named]}

    def encode(self, request: Message) -> Message:
        mesh = Mesh(field(request, "vertices", np.ndarray), field(request, "faces", np.ndarray), "The mesh")
        registration = registration_of(self._model(request), [mesh], self._cache)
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

    def expressions(self, request: Message) -> Message:
        head = expressions(routes_for(str(request.get("model", FACE_MODEL)), self._models))
        arrays = {key: getattr(head, key) for key in ("rest", "vertices", "faces", "landmarks")}
        return arrays | {"names": list(head.names)}

    def bind(self, request: Message, report: Callable[[str], None]) -> Transfer:
        routes, cache = routes_for(str(request.get("model", AUTO)), self._models), self._cache.reporting(report)
        return Transfer(routes, survey_in(request), mesh_in(request, "target"), _options(request), cache)

    def transfer(self, request: Message) -> Message:
        """As `dilo transfer` would by itself, and so with the shipped models alone."""
        routes = routes_for(str(request.get("model", AUTO)), self._shipped)
        result = transfer_clip(survey_in(request), mesh_in(request, "target"), routes, _options(request), self._cache)
        arrays = output_arrays(result, request.get("view", "vertices"))
        reply = {key: each.tolist() if key == "names" else each for key, each in arrays.items()}
        return reply | {"summary": str(result.report)}

    def preview(self, request: Message) -> Message:
        transfer = self.bind(request | {"keys": False}, lambda _: None)
        source, target = match_colours(transfer)
        return {"source": source, "target": target, "summary": str(transfer.report)}

    def frames(self, request: Message, transfer: Transfer, bones: SourceBones | None) -> Message:
        # Blender has little to do while it reads bones alone.
        with nullcontext() if bones else sparing_a_core():
            if bones:
                matrices = bones.checked(field(request, "matrices", np.ndarray))
                motion = transfer.of_clip(len(matrices), lambda run: bones.frames(matrices[run]))
            else:
                vertices = checked_vertices(field(request, "vertices", np.ndarray), 3, transfer.source_name)
                motion = transfer.of_clip(len(vertices), vertices.__getitem__)
            match request.get("view", "vertices"):
                case "vertices":
                    return {"deformed": motion.deformed, "root": motion.root}
                case "parts":
                    return _parts(motion)
                case "armature":
                    rotations, root = transfer.armature.poses(motion)
                    correctives = transfer.armature.correctives(motion) if request.get("correctives") else None
                    return {"rotations": rotations, "root": root, "correctives": correctives}
                case "own":
                    return {"matrices": transfer.own_armature.matrices(motion)}
                case unknown:
                    raise InputError(f"'view' must be vertices, parts, armature or own, not {unknown!r}")

    def binding(self, transfer: Transfer) -> Message:
        reply = {key: getattr(transfer.binding, key) for key in ("joints", "parts", "weights")}
        if spread := transfer.spread:
            reply |= {"points": spread.rows.numpy(), "shares": spread.weights.numpy()}
        return reply

    def armature(self, transfer: Transfer) -> Message:
        return _armature(transfer.armature)

    def rig(self, request: Message) -> Message:
        routes = routes_for(str(request.get("model", AUTO)), self._models)
        t_pose, draft = (field(request, name, bool) if name in request else False for name in ("t_pose", "draft"))
        rigged = rig(mesh_in(request, "target"), routes, t_pose, draft, self._cache)
        return _armature(rigged.armature) | {
            key: getattr(rigged, key) for key in ("vertices", "model", "confidence", "doubt")
        }

    def _model(self, request: Message) -> Model:
        return loaded_model(str(request.get("model", DEFAULT_MODEL)), self._models)

    def _with_model(self, work: Callable[[Model, Message, Cache], Message], request: Message) -> Message:
        return work(self._model(request), request, self._cache)


def _options(request: Message) -> Options:
    kinds = {"keys": bool, "strength": Real, "softness": Real, "contacts": bool}
    return Options(**{name: field(request, name, kind) for name, kind in kinds.items() if name in request})


def _parts(motion: Motion) -> Message:
    reply = {key: getattr(motion, key) for key in ("rotations", "positions", "root", "offsets")}
    return reply | {"moves": motion.displacement and motion.displacement.moves}


def _armature(armature: Armature) -> Message:
    return {key: getattr(armature, key) for key in ("names", "parents", "joints", "tails", "axes", "bones", "weights")}
