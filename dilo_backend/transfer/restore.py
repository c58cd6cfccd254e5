"""Step 6: give the rigid motion back, in the target's place, size and facing."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.data.mesh import Clip
from dilo_backend.geometry.axes import stance
from dilo_backend.geometry.rotations import rotate
from dilo_backend.transfer.frames import Body
from dilo_backend.transfer.observe import Observed, Observer
from dilo_backend.transfer.result import Motion


class Restorer:
    """The target's `anchor` (N,) travels as the source's does, scaled by the ratio of their legs."""

    def __init__(self, survey: Clip, observe: Observer, body: Body, anchor: Tensor) -> None:
        self.source, self.target = source, target = observe.body.registration, body.registration
        self.core, self.anchor = body.core, anchor
        self.source_used, self.target_used = source.surface.mesh.used, target.surface.mesh.used
        axes = stance(target.fit.rotation[0])
        self.up = axes[:, 2]
        self.floor = (target.tensor(target.surface.mesh.vertices[self.target_used]) @ self.up).min()
        self.pivot, self.stands_at = target.to_world(torch.stack([self.core, anchor]) @ body.nodes)

        # Without a rest pose the source's facing is unknown: it keeps the world's, and starts with the clip.
        home = survey.vertices if survey.rest is None else survey.rest[None]
        source_axes = axes if survey.rest is None else stance(source.fit.rotation[0])
        self.realign = axes @ source_axes.T
        self.source_up = source_axes[:, 2]
        self.source_floor = self._lowest(home).min()
        self.start = self._source_place(observe(home[:1]))[0]
        self.stride = target.leg_length * target.unit / (source.leg_length * source.unit)

    def __call__(self, carried: Tensor, nodes: Tensor, observed: Observed, source_frames: np.ndarray) -> Motion:
        """Place carried vertices (T, W, 3), whose nodes are (T, N, 3)."""
        fit, centre = self.target.fit, self.core @ nodes
        linear = fit.rotation[0].T * self.target.unit
        deformed = (carried - centre[:, None]) @ linear + self.pivot
        rotation = self.realign @ self.source.fit.rotation @ observed.turn @ fit.rotation.mT
        travel = self.stride * (self._source_place(observed) - self.start) @ self.realign.T
        shift = self.stands_at + travel - rotate(rotation, (self.anchor @ nodes - centre) @ linear + self.pivot)

        heights = (deformed @ (self.up @ rotation)[..., None])[:, self.target_used, 0]
        wanted = self.floor + self.stride * (self._lowest(source_frames) - self.source_floor)
        shift = shift + (wanted - heights.amin(1) - shift @ self.up)[:, None] * self.up

        root = torch.eye(4).repeat(len(shift), 1, 1)
        root[:, :3, :3], root[:, :3, 3] = rotation, shift
        return Motion(deformed.cpu().numpy(), root.numpy())

    def up_within(self, observed: Observed) -> Tensor:
        """The direction (T, 3) that is up, among frames that have the rigid motion taken out."""
        return self.source_up @ self.source.fit.rotation[0] @ observed.turn

    def _source_place(self, observed: Observed) -> Tensor:
        return self.source.to_world(observed.travel + rotate(observed.turn, self.anchor @ observed.frames.positions))

    def _lowest(self, source_frames: np.ndarray) -> Tensor:
        return (self.source.tensor(source_frames) @ self.source_up)[:, self.source_used].amin(1)
