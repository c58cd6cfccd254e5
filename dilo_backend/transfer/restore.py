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
        self.source_stray, self.target_stray = (np.flatnonzero(~each.surface.mesh.used) for each in (source, target))
        self.linear = target.fit.rotation[0] * target.unit
        axes = stance(target.fit.rotation[0])
        self.up = axes[:, 2]
        self.floor = _lowest(target.tensor(target.surface.mesh.vertices[None]), self.up[None], self.target_stray)
        self.pivot, self.stands_at = target.to_world(torch.stack([self.core, anchor]) @ body.nodes)

        # Without a rest pose the source's facing is unknown: it keeps the world's, and starts with the clip.
        home = survey.vertices if survey.rest is None else survey.rest[None]
        source_axes = axes if survey.rest is None else stance(source.fit.rotation[0])
        self.realign = axes @ source_axes.T
        self.source_up = source_axes[:, 2]
        self.source_floor = self._source_lowest(home).min()
        self.start = self._source_place(observe(home[:1]))[0]
        self.stride = target.leg_length * target.unit / (source.leg_length * source.unit)

    def in_place(self, nodes: Tensor) -> Tensor:
        """The matrices (T, 3, 4) that take a posed target with these nodes (T, N, 3) to where it stands."""
        shift = self.pivot - self.core @ nodes @ self.linear.T
        return torch.cat([self.linear.expand(len(nodes), 3, 3), shift[..., None]], 2)

    def __call__(self, deformed: Tensor, nodes: Tensor, observed: Observed, source_frames: np.ndarray) -> Motion:
        """Move vertices (T, W, 3) that are `in_place`, and whose nodes in the template's space are (T, N, 3)."""
        rotation = self.realign @ self.source.fit.rotation @ observed.turn @ self.target.fit.rotation.mT
        travel = self.stride * (self._source_place(observed) - self.start) @ self.realign.T
        anchor = (self.anchor - self.core) @ nodes @ self.linear.T + self.pivot
        shift = self.stands_at + travel - rotate(rotation, anchor)

        lowest = _lowest(deformed, self.up @ rotation, self.target_stray)
        wanted = self.floor + self.stride * (self._source_lowest(source_frames) - self.source_floor)
        shift = shift + (wanted - lowest - shift @ self.up)[:, None] * self.up

        root = torch.eye(4).repeat(len(shift), 1, 1)
        root[:, :3, :3], root[:, :3, 3] = rotation, shift
        return Motion(deformed.cpu().numpy(), root.numpy())

    def up_within(self, observed: Observed) -> Tensor:
        """The direction (T, 3) that is up, among frames that have the rigid motion taken out."""
        return self.source_up @ self.source.fit.rotation[0] @ observed.turn

    def _source_place(self, observed: Observed) -> Tensor:
        return self.source.to_world(observed.travel + rotate(observed.turn, self.anchor @ observed.frames.positions))

    def _source_lowest(self, source_frames: np.ndarray) -> Tensor:
        return _lowest(self.source.tensor(source_frames), self.source_up[None], self.source_stray)


def _lowest(frames: Tensor, up: Tensor, stray: np.ndarray) -> Tensor:
    """The least height (T,) of each frame (T, V, 3) along `up` (T, 3), but for the vertices that have no face."""
    heights = torch.bmm(up[:, None].expand(len(frames), 1, 3), frames.mT)[:, 0]
    heights[:, stray] = torch.inf
    return heights.amin(1)
