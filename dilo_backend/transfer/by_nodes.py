"""The transfer between two meshes under one template, whose nodes are their parts: a user's model's, or none's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dilo_backend.data.mesh import Clip
from dilo_backend.geometry.axes import stance
from dilo_backend.geometry.rotations import rotate
from dilo_backend.model.dilo import Model
from dilo_backend.registration.registration import Registration
from dilo_backend.threads import side_by_side
from dilo_backend.transfer.decoding.nodes import NodeDecoder
from dilo_backend.transfer.floor import Floor
from dilo_backend.transfer.passes.node_feet import NodeFeet
from dilo_backend.transfer.result import Motion
from dilo_backend.transfer.skinning.nodes import node_binding
from dilo_backend.transfer.sources.frames import Body, Frames
from dilo_backend.transfer.sources.nodes import Observed, Observer
from dilo_backend.transfer.sources.unrested import world_axes


class NodeSteps:
    """What is the same for any clip of two registered meshes."""

    def __init__(self, model: Model | None, source: Registration, target: Registration) -> None:
        self.source, self.target = Body(source), Body(target)
        jobs: list[Callable[[], Any]] = [
            lambda: node_binding(self.target, model),
            lambda: Observer(self.source),
            lambda: NodeDecoder(model, self.source, self.target),
            lambda: NodeFeet(self.source, self.target),
        ]
        self.pieces, self.observe, self.decode, self.plant = side_by_side(*jobs)


class NodeTransfer:
    """Observes the source's nodes, decodes the target's, plants its feet, and gives the root motion back.

    The target's anchor, between its hips and its feet, travels as the source's does, scaled by the ratio of their legs.
    """

    def __init__(self, steps: NodeSteps, survey: Clip, contacts: bool) -> None:
        self.steps, self.contacts, self.anchor = steps, contacts, steps.plant.anchor
        self.source, self.target = source, target = steps.source.registration, steps.target.registration
        self.pivot, self.stands_at = target.to_world(torch.stack([steps.target.core, self.anchor]) @ steps.target.nodes)
        axes, source_axes = stance(target.fit.rotation[0]), stance(source.fit.rotation[0])
        home = survey.vertices if survey.rest is None else survey.rest[None]
        if survey.rest is None:
            trunk_ups = (source.fit.rotation @ steps.observe(home).turn)[..., 2].cpu()
            # A template's own front is arbitrary, so here the motion keeps the world's directions where it can.
            found = world_axes(home, trunk_ups, survey.hints, axes[:, 2].cpu()).to(axes)
            source_axes = axes if found[:, 2] @ axes[:, 2] > 0.9 else source_axes
        self.realign, self.source_up = axes @ source_axes.T, source_axes[:, 2]
        self.start = self._source_place(steps.observe(home[:1]))[0]
        self.stride = float(target.leg_length * target.unit / (source.leg_length * source.unit))
        ups, counted = (
            (self.source_up.cpu().numpy(), axes[:, 2].cpu().numpy()),
            (source.surface.mesh.used, target.surface.mesh.used),
        )
        self.floor = Floor(home, steps.pieces.binding, ups, counted, self.stride)

    def __call__(self, frames: np.ndarray) -> Motion:
        observed = self.steps.observe(frames)
        decoded = self.steps.decode(observed.frames)
        up = self.source_up @ self.source.fit.rotation[0] @ observed.turn
        planted = self.steps.plant(decoded, observed.frames, up) if self.contacts else decoded

        core, turn = self.steps.target.core, self.target.fit.rotation[0]
        linear = turn * self.target.unit
        positions = (planted.positions - (core @ decoded.positions)[:, None]) @ linear.T + self.pivot
        parts = self.steps.pieces(Frames(positions.cpu(), (turn @ planted.rotations @ turn.T).cpu()))
        rotations, positions = parts.rotations.numpy(), parts.positions.numpy()
        root = self._root(observed, (self.anchor - core) @ decoded.positions @ linear.T + self.pivot)
        root[:, :3, 3] += self.floor.lift(frames, rotations, positions, root[:, :3])
        return Motion(self.steps.pieces.binding, rotations, positions, root)

    def _root(self, observed: Observed, anchor: Tensor) -> np.ndarray:
        """The root motion (T, 4, 4) of a target whose anchor, where it stands, is at (T, 3)."""
        rotation = self.realign @ self.source.fit.rotation @ observed.turn @ self.target.fit.rotation.mT
        travel = self.stride * (self._source_place(observed) - self.start) @ self.realign.T
        root = torch.eye(4).repeat(len(rotation), 1, 1)
        root[:, :3, :3], root[:, :3, 3] = rotation, self.stands_at + travel - rotate(rotation, anchor)
        return root.numpy()

    def _source_place(self, observed: Observed) -> Tensor:
        return self.source.to_world(observed.travel + rotate(observed.turn, self.anchor @ observed.frames.positions))
