"""The transfer of whole-body motion, in six steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.threads import side_by_side
from dilo_backend.transfer.carry import Carrier
from dilo_backend.transfer.decode import FrameDecoder
from dilo_backend.transfer.detail import Detail
from dilo_backend.transfer.face.overlay import Overlay
from dilo_backend.transfer.face.route import find_pair, neutral
from dilo_backend.transfer.feet import Feet
from dilo_backend.transfer.memory import Memory
from dilo_backend.transfer.observe import Observer, patch_weights
from dilo_backend.transfer.pieces import kinship
from dilo_backend.transfer.posture import keeping_postures
from dilo_backend.transfer.restore import Restorer
from dilo_backend.transfer.result import Motion
from dilo_backend.transfer.route import Pairing, Routes, pair
from dilo_backend.transfer.weights import bind


class BodyTransfer:
    def __init__(self, routes: Routes, survey: Clip, target: Mesh, memory: Memory) -> None:
        self.pairing = paired = pair(routes, survey.poses(), target, memory)  # Steps 1 and 2.
        self.observe, self.decode, self.plant, self.carry = memory(_steps, paired)
        self.restore = Restorer(survey, self.observe, self.decode.target, self.plant.anchor)
        self.report, self.rest = paired.report, target.vertices
        self.mask = None if survey.mask is None else memory(Detail, paired.source, paired.target).weights(survey.mask)
        self.overlay = None
        if paired.model:
            self.overlay = Overlay(
                paired.source,
                lambda: find_pair(routes, neutral(survey), target, memory, thorough=False, needed=False),
                memory,
            )

    def __call__(self, source_frames: np.ndarray) -> Motion:
        motion = self.overlay(source_frames, self._move) if self.overlay else self._move(source_frames)
        return motion if self.mask is None else motion.within(self.rest, self.mask)

    def _move(self, source_frames: np.ndarray) -> Motion:
        """Steps 3 to 6, for frames (T, V, 3)."""
        observed = self.observe(source_frames)
        frames = self.decode(observed.frames)
        planted = self.plant(frames, observed.frames, self.restore.up_within(observed))
        vertices = self.carry(planted, self.restore.in_place(frames.positions))
        return self.restore(vertices, frames.positions, observed, source_frames)


def _steps(paired: Pairing) -> tuple[Observer, FrameDecoder, Feet, Carrier]:
    """Steps 3 to 5, which are the same for any clip. The two meshes' weights stay with their registrations."""
    first: list[Callable[[], Any]] = [
        lambda: FrameDecoder(paired.model, *keeping_postures(paired.model, paired.source, paired.target)),
        lambda: bind(paired.target),
        lambda: patch_weights(paired.source),
    ]
    decode, *_ = side_by_side(*first)
    giver, taker = decode.source, decode.target
    then: list[Callable[[], Any]] = [
        lambda: Carrier(taker, kinship(taker, decode.encoder)),
        lambda: Observer(giver),
        lambda: Feet(giver, taker),
    ]
    carry, observe, plant = side_by_side(*then)
    return observe, decode, plant, carry
