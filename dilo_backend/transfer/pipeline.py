"""The transfer. The panel, the batch script, the CLI and the Python API all come through here."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from blender_addon.link.schedule import chunks, survey_frames
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.carry import Carrier
from dilo_backend.transfer.decode import FrameDecoder
from dilo_backend.transfer.feet import Feet
from dilo_backend.transfer.frames import Body
from dilo_backend.transfer.observe import Observer
from dilo_backend.transfer.pieces import kinship
from dilo_backend.transfer.posture import keeping_postures
from dilo_backend.transfer.restore import Restorer
from dilo_backend.transfer.result import Motion, Report, Result
from dilo_backend.transfer.route import AUTO, Registrar, Routes, pair, register_poses, routes_for


class Transfer:
    """A source bound to a target, ready to move any number of the source's frames.

    `survey` is the source with its rest mesh if known, and a few frames from across the clip, the first
    one first.
    """

    @torch.no_grad()
    def __init__(self, routes: Routes, survey: Clip, target: Mesh, registered: Registrar = register_poses) -> None:
        paired = pair(routes, survey.poses(), target, registered)  # Steps 1 and 2.
        fits = paired.source, paired.target
        if paired.model:
            fits = keeping_postures(paired.model, *fits)
        giver, taker = map(Body, fits)
        self.source_name, self._source_count = survey.name, survey.vertices.shape[1]
        self.report = Report(paired.model.name if paired.model else None, paired.source.misfit, paired.target.misfit)
        self.observe = Observer(giver)
        self.decode = FrameDecoder(paired.model, giver, taker)
        self.plant = Feet(giver, taker)
        self.carry = Carrier(taker, kinship(taker, self.decode.encoder))
        self.restore = Restorer(survey, self.observe, taker, self.plant.anchor)

    @torch.no_grad()
    def __call__(self, source_frames: np.ndarray) -> Motion:
        """Steps 3 to 6, for frames (T, V, 3)."""
        if source_frames.shape[1] != self._source_count:
            raise InputError(f"{self.source_name} went from {self._source_count} to {source_frames.shape[1]} vertices")
        observed = self.observe(source_frames)
        frames = self.decode(observed.frames)
        vertices = self.carry(self.plant(frames, observed.frames, self.restore.up_within(observed)))
        return self.restore(vertices, frames.positions, observed, source_frames)


def transfer(source: Clip, target: Mesh, model: Model | str | Path = AUTO) -> Result:
    """Make `target` move as `source` does.

    `model` is "auto", "none" to match the meshes directly, a shipped model's name, a file, or a loaded model.
    """
    count = len(source.vertices)
    move = Transfer(routes_for(model), replace(source, vertices=source.vertices[survey_frames(count)]), target)
    deformed, root = np.empty((count, *target.vertices.shape), np.float32), np.empty((count, 4, 4), np.float32)
    for chunk in chunks(count, source.vertices.shape[1] + len(target.vertices)):
        motion = move(source.vertices[chunk])
        deformed[chunk], root[chunk] = motion.deformed, motion.root
    return Result(deformed, root, target.faces, move.report)
