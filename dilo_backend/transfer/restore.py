"""Step 6: give the rigid motion back, in the target's place, size and facing."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.data.mesh import Clip
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.encode import Encoded, FrameEncoder
from dilo_backend.transfer.register import Registration
from dilo_backend.transfer.result import Motion

# Characters stand along an axis and mostly face along another, so a trunk that leans or twists by less than
# this is taken for posture. Leaning is in the pose and never tilts the floor.
UP_TOLERANCE = np.radians(40)
FACING_TOLERANCE = np.radians(12)


class Restorer:
    def __init__(self, model: Model, survey: Clip, encoder: FrameEncoder, target: Registration) -> None:
        self.model, self.source, self.target = model, encoder.source, target
        self.core = encoder.body.core
        self.source_used, self.target_used = (np.unique(each.surface.mesh.faces) for each in (self.source, self.target))
        stance = _stance(target.fit.rotation[0])
        self.up = stance[:, 2]
        self.floor = (model.tensor(target.surface.mesh.vertices[self.target_used]) @ self.up).min()
        nodes = model.generator(target.fit.deformation, target.fit.shape, slice(len(self.core)))
        self.pivot = _to_world(target, (self.core @ nodes)[None])[0, 0]

        # Without a rest pose the source's facing is unknown: it keeps the world's, and starts with the clip.
        home = survey.vertices if survey.rest is None else survey.rest[None]
        source_stance = stance if survey.rest is None else _stance(self.source.fit.rotation[0])
        self.realign = stance @ source_stance.T
        self.source_up = source_stance[:, 2]
        self.source_floor = self._lowest(home).min()
        self.start = self._source_place(encoder.split(home[:1])[2])[0]
        self.stride = self._leg_length(target) / self._leg_length(self.source)

    def __call__(self, carried: Tensor, nodes: Tensor, encoded: Encoded, source_frames: np.ndarray) -> Motion:
        """Place carried vertices (T, W, 3), whose nodes are (T, N, 3)."""
        fit = self.target.fit
        linear = fit.rotation[0].T * fit.scale * self.target.surface.size
        deformed = (carried - (self.core @ nodes)[:, None]) @ linear + self.pivot
        rotation = self.realign @ self.source.fit.rotation @ encoded.turn @ fit.rotation.mT
        travel = self.stride * (self._source_place(encoded.travel) - self.start) @ self.realign.T
        shift = self.pivot + travel - rotation @ self.pivot

        heights = (deformed @ (self.up @ rotation)[..., None])[:, self.target_used, 0]
        wanted = self.floor + self.stride * (self._lowest(source_frames) - self.source_floor)
        shift = shift + (wanted - heights.amin(1) - shift @ self.up)[:, None] * self.up

        root = torch.eye(4).repeat(len(shift), 1, 1)
        root[:, :3, :3], root[:, :3, 3] = rotation, shift
        return Motion(deformed.cpu().numpy(), root.numpy())

    def _source_place(self, travel: Tensor) -> Tensor:
        return _to_world(self.source, travel[None])[0]

    def _lowest(self, source_frames: np.ndarray) -> Tensor:
        return (self.model.tensor(source_frames) @ self.source_up)[:, self.source_used].amin(1)

    def _leg_length(self, body: Registration) -> Tensor:
        """The height of the body's lower half in its own units, in a pose that is the same for all bodies."""
        usual = self.model.example_deformations.median(0, keepdim=True).values
        heights = self.model.generator(usual, body.fit.shape)[0, self.model.template.legs, 2]
        return (heights.quantile(0.95) - heights.min()) * body.fit.scale * body.surface.size


def _to_world(body: Registration, points: Tensor) -> Tensor:
    return body.fit.placed(points) * body.surface.size + torch.from_numpy(body.surface.centre).to(points)


def _stance(trunk: Tensor) -> Tensor:
    """The left, back and up axes, as columns, of the floor under a body whose trunk is turned by `trunk`."""
    up = _snapped(trunk[:, 2], UP_TOLERANCE)
    left = torch.nn.functional.normalize(trunk[:, 0] - (trunk[:, 0] @ up) * up, dim=0)
    back = torch.nn.functional.normalize(torch.linalg.cross(up, _snapped(left, FACING_TOLERANCE)), dim=0)
    return torch.stack([torch.linalg.cross(back, up), back, up], 1)


def _snapped(direction: Tensor, tolerance: float) -> Tensor:
    """The coordinate axis within `tolerance` of a direction, or else the direction itself."""
    nearest = direction.abs() == direction.abs().max()
    return direction.sign() * nearest if direction.abs().max() > np.cos(tolerance) else direction
