"""Keep planted feet planted on legs of other proportions."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from dilo_backend.geometry.graph import joined_pieces, laplacian, solver
from dilo_backend.geometry.rotations import compose
from dilo_backend.model.template import Template
from dilo_backend.transfer.sources.frames import Body, Frames

# Heights in leg lengths: of a foot; of the part of it that bears the weight; of a foot that is clearly lifted.
FOOT_HEIGHT = 0.1
CONTACT_DEPTH = 0.015
LIFTED = 0.15
# In leg lengths. Beyond this a leg would visibly stretch, and a little sliding is the lesser evil.
MAX_SHIFT = 0.06
# Where the legs join the trunk, and how widely, as a share of the way down them.
HIP_LEVEL = 0.12
HIP_BAND = 0.06


class NodeFeet:
    """A foot near the floor goes where the source's is, scaled like the travel, at its own stance's offset.

    So it rests whenever the source's rests, with no frame depending on another. The legs give way for
    that, and half of what they would share goes to the body, which travels by a point between hips and feet:
    the nodes that `anchor` (N,) weighs.
    """

    def __init__(self, source: Body, target: Body) -> None:
        source_fit, target_fit = source.registration, target.registration
        self.leg, self.source_leg = target_fit.leg_length, source_fit.leg_length
        heights = source_fit.standing[: len(source.nodes), 2] - source_fit.standing[:, 2].min()
        members = _feet(source_fit.template, (heights < FOOT_HEIGHT * self.source_leg).cpu().numpy())
        self.members = source_fit.tensor(members)
        self.legs = source_fit.tensor(_legs(source_fit.template, members))
        hips = (-((self.legs.sum(1) - HIP_LEVEL) / HIP_BAND).square()).exp()
        feet = normalize(self.members, 1).mean(0)
        self.anchor = (hips / hips.sum() + feet) / 2 if len(members) else source.core
        source_stands, stands = (body.moved_to(body.registration.standing[None]) for body in (source, target))
        self.offsets = (self._about_anchor(stands) - self._scaled(source_stands))[0]
        self.upright = stands.rotations[0].mT

    def __call__(self, frames: Frames, source: Frames, up: Tensor) -> Frames:
        """Plant the target's frames, given the source's and the direction (T, 3) that is up in each."""
        turns = torch.einsum("fn,tnij->tfij", normalize(self.members, 1), compose(frames.rotations, self.upright))
        up = up[:, None].expand(-1, len(self.members), -1)
        # A foot's left stays level as it rolls from heel to toe.
        back = torch.linalg.cross(up, turns[..., 0])
        level = torch.stack([torch.linalg.cross(back, up), back, up], -1)

        heights = (source.positions @ up[:, :1].mT).mT / self.source_leg
        heights = heights - heights.amin(2, keepdim=True)
        contact = (self.members.log() - heights / CONTACT_DEPTH).softmax(2)
        miss = contact @ (self._scaled(source) - self._about_anchor(frames))
        miss = miss + (level @ (contact @ self.offsets)[..., None])[..., 0]
        grounded = (-((contact * heights).sum(2, keepdim=True) / LIFTED).square()).exp()
        sole_down = (2 * (turns[..., 2] * up).sum(2, keepdim=True) + 0.5).clamp(0, 1)
        excess = miss.norm(dim=2, keepdim=True) / (MAX_SHIFT * self.leg)
        return Frames(
            frames.positions + self.legs @ (grounded * sole_down * miss / (1 + excess**4) ** 0.25), frames.rotations
        )

    def _about_anchor(self, frames: Frames) -> Tensor:
        return frames.positions - (self.anchor @ frames.positions)[:, None]

    def _scaled(self, source: Frames) -> Tensor:
        return self._about_anchor(source) * self.leg / self.source_leg


def _feet(template: Template, low: np.ndarray) -> np.ndarray:
    """Marks each foot's nodes (F, N). What has a single lowest part, such as a fish or a snake, has no feet."""
    links = template.links[low[template.links].all(1)]
    pieces = joined_pieces(links, len(low))
    feet = pieces == np.unique(pieces[low])[:, None]
    return feet if len(feet) > 1 else feet[:0]


def _legs(template: Template, feet: np.ndarray) -> np.ndarray:
    """How much (N, F) each node follows each foot: wholly on it, and evenly less up to the core."""
    count = template.node_count
    held = feet.any(0) | (template.core[:count] > template.core.mean())
    links = laplacian(template.links, np.ones(len(template.links)), count)
    return solver(links + sparse.diags_array(1e4 * held + 1e-6))(1e4 * feet.T)
