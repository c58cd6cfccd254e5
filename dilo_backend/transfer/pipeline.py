"""The transfer. The panel, the batch script, the CLI and the Python API all come through here."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from blender_addon.link.schedule import chunks, survey_frames
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model
from dilo_backend.model.storage import DEFAULT_MODEL, load_model
from dilo_backend.transfer.carry import Carrier
from dilo_backend.transfer.decode import FrameDecoder
from dilo_backend.transfer.encode import FrameEncoder
from dilo_backend.transfer.frames import Body
from dilo_backend.transfer.prepare import prepare
from dilo_backend.transfer.register import Registration, register
from dilo_backend.transfer.restore import Restorer
from dilo_backend.transfer.result import Motion, Report, Result


def register_poses(model: Model, poses: list[Mesh]) -> Registration:
    """Steps 1 and 2, once per mesh."""
    return register(model, [prepare(pose) for pose in poses])


class Transfer:
    """A source bound to a target, ready to move any number of the source's frames.

    `survey` is the source with its rest mesh if known, and a few frames from across the clip, the first
    one first.
    """

    @torch.no_grad()
    def __init__(
        self,
        model: Model,
        survey: Clip,
        target: Mesh,
        registered: Callable[[Model, list[Mesh]], Registration] = register_poses,
    ) -> None:
        if survey.rest is None:
            poses = [survey.frame(index) for index in range(len(survey.vertices))]
        else:
            poses = [Mesh(survey.rest, survey.faces, survey.name)]
        giver, taker = registered(model, poses), registered(model, [target])
        self.source_name, self._source_count = survey.name, survey.vertices.shape[1]
        self.report = Report(model.name, giver.misfit, taker.misfit)
        self._encode = FrameEncoder(model, giver)
        self._decode = FrameDecoder(model, self._encode.body, Body(model, taker.fit))
        self._carry = Carrier(model, taker)
        self._restore = Restorer(model, survey, self._encode, taker)

    @torch.no_grad()
    def __call__(self, source_frames: np.ndarray) -> Motion:
        """Steps 3 to 6, for frames (T, V, 3)."""
        if source_frames.shape[1] != self._source_count:
            raise InputError(f"{self.source_name} went from {self._source_count} to {source_frames.shape[1]} vertices")
        encoded = self._encode(source_frames)
        frames = self._decode(encoded)
        vertices = self._carry(frames)
        return self._restore(vertices, frames.positions, encoded, source_frames)


def transfer(source: Clip, target: Mesh, model: Model | str | Path = DEFAULT_MODEL) -> Result:
    """Make `target` move as `source` does. `model` is a loaded model, a shipped model's name, or a file."""
    model = model if isinstance(model, Model) else load_model(model)
    count = len(source.vertices)
    move = Transfer(model, replace(source, vertices=source.vertices[survey_frames(count)]), target)
    deformed, root = np.empty((count, *target.vertices.shape), np.float32), np.empty((count, 4, 4), np.float32)
    for chunk in chunks(count, source.vertices.shape[1] + len(target.vertices)):
        motion = move(source.vertices[chunk])
        deformed[chunk], root[chunk] = motion.deformed, motion.root
    return Result(deformed, root, target.faces, move.report)
