"""The binding network: from points of a surface to a skeleton's joints, its bones' rotations and skin weights."""

import math
from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu

from dilo_backend.geometry.rotations import axes_to_rotation
from dilo_backend.model.architecture import BindingSize
from dilo_backend.model.linear import Linear
from dilo_backend.model.rigged.skeleton import Skeleton


class View(IntEnum):
    """A rough look finds which way a character stands, a whole one its bones, and a close-up a left hand's fingers."""

    ROUGH, WHOLE, CLOSE_UP = range(3)

    def tokens(self, size: BindingSize) -> int:
        return {View.ROUGH: 64, View.WHOLE: size.tokens, View.CLOSE_UP: max(size.tokens // 2, 64)}[self]

    def points(self, size: BindingSize) -> int:
        """How many points the view takes. The first of them become its tokens."""
        return 8 * self.tokens(size)


ROUGH, WHOLE, CLOSE_UP = View
# Points are drawn in proportion to their bone's area to the power of minus this, so that small limbs get their share.
BALANCE = 0.5
# A close-up reaches this many times the root-mean-square radius of the hand.
CLOSE_UP_REACH = 2.4
# Each token describes this many points around it, and each point takes its weights from this many tokens.
PATCH_POINTS, POINT_TOKENS = 16, 4
FREQUENCIES = 6
# Offsets within a patch are about a tenth of the cloud's size.
PATCH_SCALE = 10
HEAD_WIDTH = 32


@dataclass(frozen=True)
class Estimate:
    """What the network says of B clouds, in their own space.

    `joints` (B, K, 3) improve on the tokens' `votes`. `rotations` (B, K, 3, 3) lead from the reference pose. `errors`
    (B, K, 2) are the logarithms of the expected misses of each joint and rotation. `flags` (B, 3) are the logits that
    the cloud is a character of this skeleton, that it is seen from the front, and that it stands as modelled.
    """

    votes: Tensor
    joints: Tensor
    rotations: Tensor
    errors: Tensor
    flags: Tensor
    centres: Tensor
    features: Tensor


def normalisation(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centres (B, 1, 3) of clouds (B, N, 3), and what to divide them by for an RMS radius of a half."""
    centre = points.mean(1, keepdim=True)
    return centre, 2 * (points - centre).square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt().clamp_min(1e-9)


class Block(nn.Module):
    """A pre-norm transformer layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, max(width // HEAD_WIDTH, 1))
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = Linear(width, 3 * width), Linear(width, width)
        self.mlp = nn.Sequential(Linear(width, 3 * width), nn.GELU(), Linear(3 * width, width))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = (
            self.qkv(self.before_attention(tokens)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        with torch.autocast("cpu", enabled=False):  # A CPU attends twice as fast in single precision as in half.
            seen = scaled_dot_product_attention(
                *(each.float() if each.is_cpu else each for each in (query, key, value))
            )
        tokens = tokens + self.out(seen.transpose(1, 2).flatten(2))
        return tokens + self.mlp(self.before_mlp(tokens))


class BindingNetwork(nn.Module):
    """Patches of the cloud become tokens. Halfway up they vote for each joint, and a token for each bone joins them."""

    large: Tensor
    small: Tensor

    def __init__(self, skeleton: Skeleton, size: BindingSize) -> None:
        super().__init__()
        bones, hand = len(skeleton), skeleton.subtrees[skeleton.close_ups[:1]].any(0)
        # The bones that get a token, in the views of the whole and in a close-up. The others are placed by votes alone.
        for name, marked in (("large", ~skeleton.is_detail), ("small", hand)):
            self.register_buffer(name, torch.from_numpy(marked.nonzero()[0]), persistent=False)
        self.size, width, small = size, size.width, size.point_width
        encoded = 3 + 6 * FREQUENCIES
        self.patch = nn.Sequential(Linear(8, small // 2), nn.SiLU(), Linear(small // 2, small))
        self.entry = Linear(small + encoded + 3, width)
        self.views, self.bones = (nn.Parameter(0.02 * torch.randn(count, width)) for count in (len(View), bones))
        self.blocks = nn.ModuleList(Block(width) for _ in range(size.layers))
        self.before_votes, self.last = nn.LayerNorm(width), nn.LayerNorm(width)
        self.vote = Linear(width, 4 * bones)
        self.bone_entry = Linear(width + encoded, width)
        self.bone_exit = nn.Sequential(Linear(width, width), nn.SiLU(), Linear(width, 11))
        self.flags = Linear(width, 3)
        self.token_exit = Linear(width, 2 * small)
        self.offset_entry = Linear(8, 2 * small)
        self.mixing, self.relevance = Linear(2 * small, 2 * small), Linear(2 * small, 1)
        self.weights_exit = Linear(2 * small, bones + 1)

    def forward(self, points: Tensor, normals: Tensor, view: View) -> Estimate:
        """Return the estimate for normalised clouds (B, N, 3) in a random order."""
        count, half = view.tokens(self.size), len(self.blocks) // 2
        centres, own_normals = points[:, :count], normals[:, :count]
        near = _nearest(centres, points, PATCH_POINTS)
        patches = self.patch(_pairs(centres, own_normals, points, normals, near)).amax(2)
        tokens = self.entry(torch.cat([patches, _encoded(centres), own_normals], 2)) + self.views[view]
        for block in self.blocks[:half]:
            tokens = block(tokens)

        voters = self.before_votes(tokens)
        offsets, strengths = self.vote(voters).float().unflatten(2, (-1, 4)).split([3, 1], 3)
        shares = strengths.softmax(1)
        votes = (shares * (centres[:, :, None] + 0.2 * offsets)).sum(1)
        bones = self.bone_entry(torch.cat([shares[..., 0].mT @ voters, _encoded(votes.detach())], 2)) + self.bones
        seen = self.small if view is CLOSE_UP else self.large
        tokens = torch.cat([tokens, bones.index_select(1, seen)], 1)
        for block in self.blocks[half:]:
            tokens = block(tokens)

        tokens, bones = self.last(tokens).split([count, len(seen)], 1)
        outputs = votes.new_zeros(*votes.shape[:2], 11).index_copy(1, seen, self.bone_exit(bones).float())
        shifts, axes, errors = outputs.split([3, 6, 2], 2)
        rotations = axes_to_rotation(axes.unflatten(2, (2, 3)) + torch.eye(2, 3, device=axes.device))
        flags = self.flags(bones.mean(1)).float()
        return Estimate(votes, votes + 0.1 * shifts, rotations, errors - 3, flags, centres, self.token_exit(tokens))

    def skin_logits(self, estimate: Estimate, points: Tensor, normals: Tensor) -> Tensor:
        """Return the logits (B, P, K + 1) of the skin weights at any points (B, P, 3). The last is for scenery."""
        near = _nearest(points, estimate.centres, POINT_TOKENS)
        offsets = PATCH_SCALE * (points[:, :, None] - _gathered(estimate.centres, near))
        own = normals[:, :, None].expand_as(offsets)
        pairs = torch.cat([offsets, own, offsets.norm(dim=3, keepdim=True), (offsets * own).sum(3, keepdim=True)], 3)
        mixed = silu(self.mixing(silu(_gathered(estimate.features, near) + self.offset_entry(pairs))))
        return self.weights_exit((self.relevance(mixed).softmax(2).to(mixed.dtype) * mixed).sum(2)).float()


def _nearest(queries: Tensor, among: Tensor, count: int) -> Tensor:
    """The indices (B, Q, count) of each query's nearest neighbours."""
    with torch.no_grad(), torch.autocast(queries.device.type, enabled=False):
        distances = torch.baddbmm(among.square().sum(2)[:, None], queries, among.mT, alpha=-2)
        return distances.topk(count, largest=False, sorted=False).indices


def _gathered(values: Tensor, indices: Tensor) -> Tensor:
    flat = indices.flatten(1)[..., None].expand(-1, -1, values.shape[2])
    return values.gather(1, flat).unflatten(1, indices.shape[1:])


def _pairs(centres: Tensor, own_normals: Tensor, points: Tensor, normals: Tensor, near: Tensor) -> Tensor:
    """How the points of each patch lie and face, seen from its centre (B, T, P, 8)."""
    offsets, facing = PATCH_SCALE * (_gathered(points, near) - centres[:, :, None]), _gathered(normals, near)
    own = own_normals[:, :, None]
    return torch.cat([offsets, facing, (offsets * own).sum(3, keepdim=True), (facing * own).sum(3, keepdim=True)], 3)


def _encoded(points: Tensor) -> Tensor:
    """Points with their sines and cosines at several frequencies."""
    angles = (points[..., None] * 1.5 * torch.arange(FREQUENCIES, device=points.device).exp2()).flatten(-2)
    return torch.cat([points, angles.sin(), angles.cos()], -1)
