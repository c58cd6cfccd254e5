"""The transfer of whole-body motion, in six steps."""

import numpy as np

from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.transfer.carry import Carrier
from dilo_backend.transfer.decode import FrameDecoder
from dilo_backend.transfer.detail import Detail
from dilo_backend.transfer.face.overlay import Overlay
from dilo_backend.transfer.face.route import find_pair, neutral
from dilo_backend.transfer.feet import Feet
from dilo_backend.transfer.frames import Body
from dilo_backend.transfer.observe import Observer
from dilo_backend.transfer.pieces import kinship
from dilo_backend.transfer.posture import keeping_postures
from dilo_backend.transfer.restore import Restorer
from dilo_backend.transfer.result import Motion
from dilo_backend.transfer.route import Recall, Routes, pair


class BodyTransfer:
    def __init__(self, routes: Routes, survey: Clip, target: Mesh, recall: Recall) -> None:
        paired = pair(routes, survey.poses(), target, recall)  # Steps 1 and 2.
        fits = paired.source, paired.target
        self.report, self.rest = paired.report, target.vertices
        self.mask = None if survey.mask is None else Detail(*fits).weights(survey.mask)
        self.overlay = None
        if paired.model:
            fits = keeping_postures(paired.model, *fits)
            self.overlay = Overlay(
                paired.source, lambda: find_pair(routes, neutral(survey), target, recall, thorough=False, needed=False)
            )
        giver, taker = map(Body, fits)
        self.observe = Observer(giver)
        self.decode = FrameDecoder(paired.model, giver, taker)
        self.plant = Feet(giver, taker)
        self.carry = Carrier(taker, kinship(taker, self.decode.encoder))
        self.restore = Restorer(survey, self.observe, taker, self.plant.anchor)

    def __call__(self, source_frames: np.ndarray) -> Motion:
        motion = self.overlay(source_frames, self._move) if self.overlay else self._move(source_frames)
        return motion if self.mask is None else motion.within(self.rest, self.mask)

    def _move(self, source_frames: np.ndarray) -> Motion:
        """Steps 3 to 6, for frames (T, V, 3)."""
        observed = self.observe(source_frames)
        frames = self.decode(observed.frames)
        vertices = self.carry(self.plant(frames, observed.frames, self.restore.up_within(observed)))
        return self.restore(vertices, frames.positions, observed, source_frames)
